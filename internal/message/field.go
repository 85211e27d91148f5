package message

// Field is a value that messages print, under the name that wordings give it in braces.
type Field struct {
	Name    string
	Kind    FieldKind
	Meaning string            // empty for one that needs no explanation
	Values  map[string]string // the meaning of each value, for a code
	shape   string            // a regular expression
}

// FieldKind says what a field holds, and so whether it may leave the cluster in a report.
type FieldKind uint8

// The kinds of field.
const (
	FreeText FieldKind = iota // anything at all
	Number                    // in any base; also a PCI address, a time or a list of numbers
	Word                      // a name from the printer's own vocabulary: an operation, a signal, an RDMA device
	HostName
	Address // an IP address or a GID, or a host's name in its place
	Path
)

var usualShapes = map[FieldKind]string{
	FreeText: `.*`, Number: `-?\d+`, Word: `\w+`, HostName: `[\w.-]+`, Address: `[\w.:%-]+`, Path: `[^\s,'"()]+`,
}

var fields = map[string]*Field{}

// field declares a field. With no shape it has the usual one of its kind.
func field(name string, kind FieldKind, shape, meaning string) *Field {
	if fields[name] != nil {
		panic("two fields are named " + name)
	}
	if shape == "" {
		shape = usualShapes[kind]
	}
	fields[name] = &Field{Name: name, Kind: kind, Meaning: meaning, shape: shape}
	return fields[name]
}

func (f *Field) withValues(meanings map[string]string) *Field {
	f.Values = meanings
	return f
}

// The fields that a reader copies into an event's record.
var (
	Text      = field("text", FreeText, "", "")
	Host      = field("host", HostName, "", "")
	Rank      = field("rank", Number, `\d+`, "")
	GroupRank = field("group_rank", Number, `\d+`, "")
	Group     = field("group", FreeText, `\w+`, "")
	PID       = field("pid", Number, `\d+`, "")
	Sequence  = field("sequence", Number, `\d+`, "")
	Enqueued  = field("enqueued", Number, "", "")
	Completed = field("completed", Number, "", "")
	Operation = field("operation", Word, "", "")
	Elements  = field("elements", Number, `\d+`, "")
	Code      = field("code", Number, "", "")
	Signal    = field("signal", Word, "", "") // a number or a name
	Bus       = field("bus", Number, `[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}`, "")
	Time      = field("time", Number, `[\dT:.-]+`, "")
)

// Fields that nothing reads, which give a wording its shape.
var (
	_ = field("n", Number, "", "")
	_ = field("hex", Number, `(?:0x)?[[:xdigit:]]+`, "")
	_ = field("word", FreeText, `\S+`, "")
	_ = field("path", Path, "", "")
)
