package output

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"streamer/internal/value"
)

func TestFormats(t *testing.T) {
	rows := []value.Value{
		Row("n", int64(-1), "text", "=SUM(A1)", "note", strings.Repeat("long ", 20), "last", true),
		Row("text", "日本\x1b[2J", "n", int64(100), "note", value.Null),
	}
	for format, want := range map[string]string{
		"csv": "n,text,note,last\n-1,'=SUM(A1)," + strings.Repeat("long ", 20) + ",true\n100,日本\x1b[2J,,\n",
		"table": "  n  text         note\n" +
			" -1  =SUM(A1)     long long long long long lo…\n" +
			"100  日本\\x1b[2J\n(-o json also shows last)\n",
	} {
		var out strings.Builder
		p := New(format, &out, 46)
		if err := errors.Join(p.Print(rows[0]), p.Print(rows[1]), p.Close()); err != nil || out.String() != want {
			t.Errorf("%s: %v\n%s\nwant\n%s", format, err, &out, want)
		}
	}
	p := New("csv", new(strings.Builder), 0)
	if err := errors.Join(p.Print(rows[1]), p.Print(rows[0])); err == nil {
		t.Error("CSV dropped a key without a word")
	}
}

func TestRedactor(t *testing.T) {
	var out strings.Builder
	r := NewRedactor(&out)
	r.Hide("", `pa"ss/word`)
	fmt.Fprintf(r, `%s %q https://u:pw@h/c?sv=1&sig=abc%%3D&x=1 abfss://c@h SharedAccessKey=k=;`, `pa"ss/word`, `pa"ss/word`)
	if want := `[hidden] "[hidden]" https://u:[hidden]@h/c?sv=1&sig=[hidden]&x=1 abfss://c@h SharedAccessKey=[hidden];`; out.String() != want {
		t.Errorf("got %s", &out)
	}
}

func TestCloseFlushesAndCSVGoesOn(t *testing.T) {
	var out strings.Builder
	p := New("csv", &out, 0)
	for i, want := range []string{"n,text\n0,\"\"\n", "n,text\n0,\"\"\n1,\"\"\n"} {
		if err := errors.Join(p.Print(Row("n", int64(i), "text", "")), p.Close()); err != nil || out.String() != want {
			t.Errorf("got %q, %v", &out, err)
		}
	}
}
