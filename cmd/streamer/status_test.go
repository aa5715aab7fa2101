package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (s *site) wantStatus(parts ...string) {
	s.Helper()
	got := s.must("status")
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.Fatalf("status lacks %s:\n%s", part, got)
		}
	}
}

func TestStatusOfATopic(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	p.send(4)
	p.wantStatus(`"lag":4,`, `"partition":1,"position":null,"end":2,"lag":2}`)
	p.read("start: latest", "")
	if p.wantStatus(`"lag":0,`); p.entries() > 0 {
		t.Fatal("status wrote to the lake")
	}
	p.read("", "")
	p.produce(&kgo.Record{Value: []byte(`{"id":4,"extra":1}`)}, &kgo.Record{Value: []byte(`{`)}, &kgo.Record{})
	p.drain()
	p.send(5)
	p.want(fmt.Sprintf(`{"source":"events","kind":"kafka","lag":5,"messages":7,"records":5,"failures":1,"tombstones":1,"empty":0,"positions":[`+
		`{"topic":"%s","partition":0,"position":5,"end":8,"lag":3},{"topic":"%[1]s","partition":1,"position":2,"end":4,"lag":2}],`+
		`"unknown_keys":[{"table":"events","unknown_key":"extra","count":1}],"problems":[]}`, p.name), "status")
	if sections := strings.Split(p.must("status", "-o", "table"), "\n\n"); len(sections) != 3 || !strings.Contains(sections[2], "extra") {
		t.Errorf("the table is %q", sections)
	}

	p.deleteBelow(7)
	p.wantStatus(`"lag":3,`, "offsets 5-6 of "+p.name+"/0 were deleted before they were read")
	p.recreate()
	p.wantStatus(`"lag":0,`, "was deleted and created again")

	p.broker = freeAddress()
	p.read("", "")
	p.wantStatus(`"lag":null,"messages":7`, `"partition":0,"position":5,"end":null,"lag":null}`, "the lag is not known", p.broker)
	p.configure(idTable)
	p.wantStatus(`"kind":"other"`, `"position":5`)
}

func TestStatusOfAFolder(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sources: {a: {files: {url: inbox, settle: 1ms}}}\n"+idTable)
	s.write("inbox/1.json", ids(0, 2))
	s.must("run", "--drain")
	s.write("inbox/2.json", ids(2, 3))
	s.write("inbox/3.json.tmp", ids(3, 4))
	s.ingest("a", ids(4, 5))
	s.wantStatus(`"kind":"files","lag":1,"messages":2`, `"position":1,"end":2,"lag":1`, `"kind":"other","lag":null,"messages":1`)
	s.check(os.RemoveAll(s.path("inbox")))
	s.wantStatus(`"position":1,"end":null`, "there is no folder")
}
