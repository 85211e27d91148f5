package parsed

// SettingSource says where a variable was set. NCCL takes it from the lowest source that has it.
type SettingSource int

// The sources.
const (
	InEnvironment SettingSource = iota
	InUserConf                  // ~/.nccl.conf, or the file that NCCL_CONF_FILE names
	InSystemConf                // /etc/nccl.conf
)

// ConfFlaw is why NCCL does not read a line of nccl.conf as a shell would.
type ConfFlaw string

// The flaws. With the first three NCCL ignores the line, and with the others it takes another value.
const (
	FlawExport       ConfFlaw = "export"
	FlawSpaceInName  ConfFlaw = "space-in-name"
	FlawRepeated     ConfFlaw = "repeated"
	FlawQuotes       ConfFlaw = "quotes"
	FlawSpaceInValue ConfFlaw = "space-in-value"
	FlawComment      ConfFlaw = "comment"
	FlawExpansion    ConfFlaw = "expansion"
)

// FlawedSetting is a line of nccl.conf that does not do what it seems to.
type FlawedSetting struct {
	Setting Setting // as it was meant
	Flaw    ConfFlaw
}
