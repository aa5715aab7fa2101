package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/journal"
)

// A Kafka source keeps three kinds of mark:
//
//	kafka/SOURCE                  its generation, which changes whenever a position jumps
//	kafka/SOURCE/TOPIC            "IDENTITY TABLE"
//	kafka/SOURCE/TOPIC/PARTITION  the next offset to read
const kafkaMarks = "kafka/"

func (k *Kafka) generationKey() string          { return kafkaMarks + k.Source.Name }
func (k *Kafka) topicKey(topic string) string   { return k.generationKey() + "/" + topic }
func (k *Kafka) positionKey(p partition) string { return k.generationKey() + "/" + p.String() }

// HasStarted reports whether a lake holds positions for the named source.
func HasStarted(state *journal.State, source string) bool {
	return state.Marks[kafkaMarks+source] != ""
}

func (k *Kafka) knownIdentity(state *journal.State, topic string) string {
	identity, _, _ := strings.Cut(state.Marks[k.topicKey(topic)], " ")
	return identity
}

// placement is a change to a source's positions, being worked out.
type placement struct {
	*Kafka
	*survey
	state *journal.State
	// end is each partition's high watermark. It is listed after state is read, or another instance could be past it.
	end   offsets
	moves map[string]string
	notes []string
}

// update commits what decide makes of the journal and the brokers.
func (k *Kafka) update(ctx context.Context, s *survey, command string, decide func(*placement) error) (state *journal.State, notes []string, err error) {
	state, err = k.Ledger.Update(ctx, func(state *journal.State) (*journal.Change, error) {
		end, err := s.list(ctx, s.ListEndOffsets)
		if err != nil {
			return nil, k.explain(err)
		}
		p := &placement{Kafka: k, survey: s, state: state, end: end, moves: map[string]string{}}
		if err := decide(p); err != nil {
			return nil, err
		}
		notes = p.notes
		return p.change(command), nil
	})
	return state, notes, err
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
	p.moves[p.topicKey(topic)] = identity + " " + p.Source.Table
}

// forget drops the positions in a topic that has been replaced, which may have had more partitions.
func (p *placement) forget(topic string) {
	for key := range p.state.Marks {
		if strings.HasPrefix(key, p.topicKey(topic)+"/") {
			p.moves[key] = ""
		}
	}
}

// place gives every partition a position before it is read, and refuses to go on if records were lost.
func (k *Kafka) place(ctx context.Context, s *survey) (*journal.State, error) {
	state, notes, err := k.update(ctx, s, "run", func(p *placement) error { return p.placeAll(ctx) })
	for _, note := range notes {
		k.Log.Warn("going on past lost data, as on_data_loss says", zap.String("loss", note))
	}
	return state, err
}

func (p *placement) placeAll(ctx context.Context) error {
	kafka := p.Source.Kafka
	for _, topic := range kafka.Topics {
		if p.identities[topic] == "" && p.knownIdentity(p.state, topic) == "" {
			p.adopt(topic, absent)
		}
	}
	// start applies to the topics that the source was first given; whatever appears later is read whole.
	usesStart, replaced := map[string]bool{}, map[string]bool{}
	for _, topic := range slices.Sorted(maps.Keys(p.identities)) {
		known := p.knownIdentity(p.state, topic)
		if known == "" || known == absent {
			if err := p.refuseSecondReader(topic); err != nil {
				return err
			}
			if known == "" && (kafka.TopicPattern == "" || !HasStarted(p.state, p.Source.Name)) {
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
		switch earliest := p.earliest[part]; {
		case usesStart[part.topic]:
			at = max(start[part], earliest)
		case !known || replaced[part.topic]:
			at = earliest
		case p.loss(part, at) != "":
			p.notes, at = append(p.notes, p.loss(part, at)), earliest
		}
		p.moves[p.positionKey(part)] = position(at)
	}
	if len(p.notes) > 0 && p.Source.OnDataLoss != "continue" {
		return stopf("%s. To accept that and read what is there, run `streamer seek %s --skip-lost`", summarize(p.notes), p.Source.Name)
	}
	return nil
}

// loss says why a partition cannot be read from a position, if it cannot.
func (p *placement) loss(part partition, at int64) string {
	if earliest := p.earliest[part]; at < earliest {
		return fmt.Sprintf("offsets %d-%d of %s were deleted before they were read, and are lost", at, earliest-1, part)
	}
	if end, listed := p.end[part]; listed && at > end {
		return fmt.Sprintf("%s ends at offset %d but was read up to %d, so its log was replaced or cut back", part, end, at)
	}
	return ""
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
		if isTopic && other != p.Source.Name && mark == p.identities[topic]+" "+p.Source.Table {
			return stopf("topic %s already feeds table %s as source %s, so reading it again would repeat rows. "+
				"To go on where that source is, run `streamer seek %s --like %s`; to read it all again, `streamer seek %s --to earliest`",
				topic, p.Source.Table, other, p.Source.Name, other, p.Source.Name)
		}
	}
	return nil
}

// Seek says how to move a source's positions. One of SkipLost, Like, Offset and To applies, in that order.
type Seek struct {
	// Topic and Partition narrow what is moved; "" and a negative number mean all.
	Topic     string
	Partition int32

	// SkipLost moves only what cannot be read from where it is, to the earliest record.
	SkipLost bool
	// Like names another source whose positions to take.
	Like   string
	Offset *int64
	To     config.Start
}

// Seek moves positions, records that in the journal, and describes each move. Running instances follow.
func (k *Kafka) Seek(ctx context.Context, seek Seek) (moves []string, err error) {
	err = k.withSurvey(ctx, func(ctx context.Context, s *survey) error {
		targets, err := s.resolve(ctx, seek.To)
		if err != nil {
			return k.explain(err)
		}
		_, moves, err = k.update(ctx, s, "seek", func(p *placement) error { return p.seek(seek, targets) })
		return err
	})
	return moves, err
}

func (p *placement) seek(seek Seek, targets offsets) error {
	parts := slices.DeleteFunc(targets.sorted(), func(part partition) bool {
		return seek.Topic != "" && part.topic != seek.Topic || seek.Partition >= 0 && part.number != seek.Partition
	})
	if len(parts) == 0 || seek.Offset != nil && len(parts) > 1 {
		return config.Errorf("that picks %d partitions of source %s; check --topic and --partition (an offset needs exactly one)", len(parts), p.Source.Name)
	}
	for _, part := range parts {
		known := p.knownIdentity(p.state, part.topic)
		replaced := known != "" && differ(known, p.identities[part.topic])
		if _, done := p.moves[p.topicKey(part.topic)]; replaced && !done {
			p.forget(part.topic)
			p.notes = append(p.notes, fmt.Sprintf("topic %s is a new one; what was unread in the old one is lost", part.topic))
		}
		from, placed := offsetAt(p.state, p.positionKey(part))
		to, placed := targets[part], placed && !replaced
		switch {
		case seek.SkipLost && !replaced && (!placed || p.loss(part, from) == ""):
			continue
		case seek.Like != "":
			if !HasStarted(p.state, seek.Like) {
				return config.Errorf("the lake has no positions of a source named %s", seek.Like)
			}
			if like, ok := offsetAt(p.state, kafkaMarks+seek.Like+"/"+part.String()); ok {
				to = like
			}
		case seek.Offset != nil:
			if to = *seek.Offset; p.loss(part, to) != "" {
				return config.Errorf("%s can be read from offsets %d to %d, not %d", part, p.earliest[part], p.end[part], to)
			}
		}
		p.adopt(part.topic, p.identities[part.topic])
		p.moves[p.positionKey(part)] = position(to)
		switch {
		case !placed:
			p.notes = append(p.notes, fmt.Sprintf("%s starts at %d", part, to))
		case to > from:
			p.notes = append(p.notes, fmt.Sprintf("%s moves from %d to %d, leaving out offsets %d-%d", part, from, to, from, to-1))
		case to < from:
			p.notes = append(p.notes, fmt.Sprintf("%s moves from %d back to %d, and is read again from there", part, from, to))
		}
	}
	return nil
}
