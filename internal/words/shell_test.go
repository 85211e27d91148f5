package words

import "testing"

func TestShellWord(t *testing.T) {
	for text, want := range map[string]string{"mlx5_0:1": "mlx5_0:1", "nics=4": "nics=4", "=mlx5_0": "'=mlx5_0'", "~": "'~'", "": "''", "a b": "'a b'", "$(id)": "'$(id)'", "it's": `'it'\''s'`, "a\nb": "'a\uFFFDb'"} {
		if got := ShellWord(text); got != want {
			t.Errorf("ShellWord(%q) = %s, want %s", text, got, want)
		}
	}
}
