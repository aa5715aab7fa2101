package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"streamer/internal/journal"
)

// A Kafka source keeps these marks:
//
//	kafka/SOURCE                  its generation, which changes whenever a position jumps
//	kafka/SOURCE/TOPIC            "IDENTITY TABLE"
//	kafka/SOURCE/TOPIC/PARTITION  the next offset to read
//	kafka/SOURCE/TOPIC/PARTITION/cut  where the log was seen to be cut back to, until that is accepted
const kafkaMarks = "kafka/"

func (k *Kafka) generationKey() string          { return kafkaMarks + k.Source.Name }
func (k *Kafka) topicKey(topic string) string   { return k.generationKey() + "/" + topic }
func (k *Kafka) positionKey(p partition) string { return k.generationKey() + "/" + p.String() }

func (k *Kafka) cutKey(p partition) string { return k.positionKey(p) + "/cut" }

// HasStarted reports whether a lake holds positions for the named source.
func HasStarted(state *journal.State, source string) bool {
	return state.Marks[kafkaMarks+source] != ""
}

func knownIdentity(state *journal.State, source, topic string) string {
	identity, _, _ := strings.Cut(state.Marks[kafkaMarks+source+"/"+topic], " ")
	return identity
}

// placement is a change to a source's positions, being worked out.
type placement struct {
	*Kafka
	*survey
	state *journal.State
	moves map[string]string
	notes []string
}

// update commits what decide makes of the journal and the brokers. The brokers are
// asked after the journal is read, each time: whatever another instance does
// later then voids the change, however long this one is paused.
func (k *Kafka) update(ctx context.Context, command string, decide func(*placement) error) (p *placement, err error) {
	state, err := k.Ledger.Update(ctx, func(state *journal.State) (change *journal.Change, err error) {
		err = k.withSurvey(ctx, func(s *survey) error {
			p = &placement{Kafka: k, survey: s, state: state, moves: map[string]string{}}
			if err := decide(p); err != nil {
				return err
			}
			change = p.change(command)
			return nil
		})
		return change, err
	})
	if err != nil {
		return nil, err
	}
	p.state = state
	return p, nil
}

func (p *placement) change(command string) *journal.Change {
	change := &journal.Change{Command: command, Note: strings.Join(p.notes, "; ")}
	for _, key := range slices.Sorted(maps.Keys(p.moves)) {
		if from := p.state.Marks[key]; from != p.moves[key] {
			change.Marks = append(change.Marks, journal.Mark{Key: key, From: from, To: p.moves[key]})
		}
	}
	generation := journal.Mark{Key: p.generationKey(), From: p.state.Marks[p.generationKey()], To: p.state.Marks[p.generationKey()]}
	if generation.From == "" || len(p.notes) > 0 {
		generation.To = journal.NewToken()
	} else if len(change.Marks) == 0 {
		return nil
	}
	change.Marks = append(change.Marks, generation)
	return change
}

func (p *placement) adopt(topic, identity string) {
	p.moves[p.topicKey(topic)] = identity + " " + p.tables()
}

func (p *placement) tables() string { return strings.Join(p.Source.Table.Names(), ",") }

// forget drops the positions in a topic that has been replaced, which may have had more partitions.
func (p *placement) forget(topic string) {
	for key := range p.state.Marks {
		if strings.HasPrefix(key, p.topicKey(topic)+"/") {
			p.moves[key] = ""
		}
	}
}

// place gives every partition a position before it is read, and refuses to go on if
// records were lost. Only in partitions that this member has gained does it look
// for expired ones, since another member may hold those in its open batch.
func (k *Kafka) place(ctx context.Context, gained map[string]map[int32]kgo.Offset, also func(*placement) error) (*placement, error) {
	p, err := k.update(ctx, "run", func(p *placement) error {
		if err := p.placeAll(ctx, gained); err != nil {
			return err
		}
		return also(p)
	})
	if err == nil && len(p.notes) > 0 {
		k.Log.Warn("going on past lost data, as on_data_loss says", zap.String("loss", summarize(p.notes)))
	}
	return p, err
}

func (p *placement) placeAll(ctx context.Context, gained map[string]map[int32]kgo.Offset) error {
	kafka := p.Source.Kafka
	for _, topic := range kafka.Topics {
		if p.identities[topic] == "" && knownIdentity(p.state, p.Source.Name, topic) == "" {
			p.adopt(topic, absent)
		}
	}
	// start applies to the topics that the source was first given; whatever appears later is read whole.
	usesStart, replaced := map[string]bool{}, map[string]bool{}
	for _, topic := range slices.Sorted(maps.Keys(p.identities)) {
		known := knownIdentity(p.state, p.Source.Name, topic)
		if known == "" || known == absent {
			if err := p.refuseSecondReader(topic); err != nil {
				return err
			}
			if p.usesStart(topic) {
				usesStart[topic] = true
			}
		} else if replaced[topic] = differ(known, p.identities[topic]); replaced[topic] {
			p.notes = append(p.notes, fmt.Sprintf("topic %s was deleted and created again, or is on another cluster, and what was unread in the old one is lost", topic))
			p.forget(topic)
		}
		p.adopt(topic, p.identities[topic])
	}
	start := p.earliest
	if len(usesStart) > 0 {
		var err error
		if start, err = p.resolve(ctx, kafka.Start); err != nil {
			return p.explain(err)
		}
	}
	for _, part := range p.earliest.sorted() {
		at, known := offsetAt(p.state, p.positionKey(part))
		_, isGained := gained[part.topic][part.number]
		switch earliest := p.earliest[part]; {
		case usesStart[part.topic]:
			at = max(start[part], earliest)
		case !known || replaced[part.topic]:
			at = earliest
		case isGained || at >= earliest:
			if loss, resume := p.loss(part, at); loss != "" {
				p.notes, at, p.moves[p.cutKey(part)] = append(p.notes, loss), resume, ""
			}
		}
		p.moves[p.positionKey(part)] = position(at)
	}
	if len(p.notes) > 0 && p.Source.OnDataLoss != "continue" {
		return stopf("%s. To accept that and read what is there, run `streamer seek %s --skip-lost`", summarize(p.notes), p.Source.Name)
	}
	return nil
}

// loss says why a partition cannot be read from a position, if it cannot, and where to go on.
func (p *placement) loss(part partition, at int64) (why string, resume int64) {
	earliest, identity := p.earliest[part], p.identities[part.topic]
	if cut, seen := offsetAt(p.state, p.cutKey(part)); seen && cut < at {
		return fmt.Sprintf("the brokers dropped offsets %d-%d of %s after they were read, and may have given those offsets to other records", cut, at-1, part), max(cut, earliest)
	}
	switch end, listed := p.end[part]; {
	case at < earliest:
		return fmt.Sprintf("offsets %d-%d of %s were deleted before they were read, and are lost", at, earliest-1, part), earliest
	case !listed || at <= end:
		return "", at
	case strings.HasPrefix(identity, byTopicID) && identity == knownIdentity(p.state, p.Source.Name, part.topic):
		return fmt.Sprintf("%s ends at offset %d but was read up to %d, so its log was cut back, and what was written to it since may be missed", part, end, at), end
	default:
		return fmt.Sprintf("%s ends at offset %d but was read up to %d, so its log was replaced", part, end, at), earliest
	}
}

func summarize(notes []string) string {
	const most = 10
	if len(notes) > most {
		notes = append(notes[:most:most], fmt.Sprintf("and %d more like these", len(notes)-most))
	}
	return strings.Join(notes, "; ")
}

// refuseSecondReader keeps a renamed source from reading a topic into its table again.
func (p *placement) refuseSecondReader(topic string) error {
	for key, mark := range p.state.Marks {
		other, isTopic := strings.CutSuffix(strings.TrimPrefix(key, kafkaMarks), "/"+topic)
		if isTopic && other != p.Source.Name && mark == p.identities[topic]+" "+p.tables() {
			return stopf("topic %s already feeds table %s as source %s, so reading it again would repeat rows. "+
				"To go on where that source is, run `streamer seek %s --like %s`; to read it all again, `streamer seek %s --to earliest`",
				topic, p.tables(), other, p.Source.Name, other, p.Source.Name)
		}
	}
	return nil
}
