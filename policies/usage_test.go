package policies

import (
	"os"
	"path/filepath"
	"testing"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
)

func TestUsageCountsOnlyRowsThatStay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	_ = os.WriteFile(path, []byte(`
sources: {in: {files: {url: .}}}
tables:
  in: {columns: {id: long}}
  twice: {evolve: true, columns: {id: long}, policies: [{source: in, name: p, query: '{id}, if .id == 1 then error else {id, more: 1} end'}]}
  strict: {columns: {id: long}, policies: [{source: in, name: p, transactional: true, query: 'if .id > 2 then error else . end'}]}
`), 0o600)
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := Compile(c)
	if err != nil {
		t.Fatal(err)
	}
	var messages []format.Message
	for _, id := range "01234" {
		messages = append(messages, format.Message{Value: []byte(`{"id":` + string(id) + `}`)})
	}
	runner, used := plan.NewRunner(c.Sources[0]), map[string]Usage{}
	_, err = runner.Run(testBatch, format.Origin{}, messages, func([]*table.Rows, journal.Counts) error {
		for policy, usage := range runner.Usage() {
			used[policy.Table] = used[policy.Table].Plus(usage)
		}
		return nil
	})
	if twice, strict := used["twice"], used["strict"]; err != nil || twice.Rows != 4 || twice.Failures != 1 || strict.Rows != 3 || strict.Failures != 2 {
		t.Errorf("%+v, %v", used, err)
	}
}
