package consumer

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/journal"
)

// Unknown stands for a number of a Lag that could not be found, or does not exist yet.
const Unknown = -1

// Lag is how far a source has got in a partition, in offsets, or in a folder, in files.
type Lag struct {
	// Topic is empty for a folder.
	Topic     string
	Partition int32
	// Position is what the lake has committed, End what the brokers or the folder hold, and Behind what is left to read.
	Position, End, Behind int64
	// Problem says why reading cannot simply go on.
	Problem string
}

// Positions returns what a lake holds of the named Kafka source, asking no broker.
func Positions(state *journal.State, source string) []Lag {
	return lagsOf(positions(state, source), nil)
}

func positions(state *journal.State, source string) offsets {
	found := offsets{}
	for key := range state.Marks {
		rest, isOurs := strings.CutPrefix(key, kafkaMarks+source+"/")
		topic, last, _ := strings.Cut(rest, "/")
		if number, err := strconv.ParseInt(last, 10, 32); isOurs && err == nil {
			found[partition{topic, int32(number)}], _ = offsetAt(state, key)
		}
	}
	return found
}

// lagsOf lists the partitions that have a position or an end.
func lagsOf(at, ends offsets) (lags []Lag) {
	all := maps.Clone(at)
	maps.Copy(all, ends)
	for _, p := range all.sorted() {
		lags = append(lags, Lag{Topic: p.topic, Partition: p.number, Position: at.orUnknown(p), End: ends.orUnknown(p), Behind: Unknown})
	}
	return lags
}

func (o offsets) orUnknown(p partition) int64 {
	if offset, known := o[p]; known {
		return offset
	}
	return Unknown
}

// Lags compares a state's positions with the brokers' ends. With an error it still returns the positions.
func (k *Kafka) Lags(ctx context.Context, state *journal.State) ([]Lag, error) {
	at := positions(state, k.Source.Name)
	lags := lagsOf(at, nil)
	// Someone is waiting, so brokers that refuse are not tried for long.
	impatient := &Kafka{Source: k.Source, Connection: append(slices.Clip(k.Connection), kgo.RequestRetries(2))}
	err := impatient.withSurvey(ctx, func(s *survey) error {
		start, err := s.resolve(ctx, k.Source.Kafka.Start)
		if err != nil {
			return k.explain(err)
		}
		p := &placement{Kafka: k, survey: s, state: state}
		lags = lagsOf(at, s.end)
		for i := range lags {
			p.measure(&lags[i], start)
		}
		if i := slices.IndexFunc(k.Source.Kafka.Topics, func(topic string) bool { return s.identities[topic] == "" }); i >= 0 {
			return fmt.Errorf("the brokers have no topic %s", k.Source.Kafka.Topics[i])
		}
		return nil
	})
	return lags, err
}

// measure counts from where the source would go on reading.
func (p *placement) measure(lag *Lag, start offsets) {
	part, known := partition{lag.Topic, lag.Partition}, knownIdentity(p.state, p.Source.Name, lag.Topic)
	next := p.earliest[part]
	switch {
	case lag.End == Unknown:
		lag.Behind, lag.Problem = 0, fmt.Sprintf("%s is no longer on the brokers, or no longer in the config", part)
		return
	case known != "" && differ(known, p.identities[part.topic]):
		lag.Problem = fmt.Sprintf("topic %s was deleted and created again, or is on another cluster", part.topic)
	case lag.Position != Unknown:
		lag.Problem, next = p.loss(part, lag.Position)
	case p.usesStart(part.topic):
		next = max(next, start[part])
	}
	lag.Behind = max(lag.End-next, 0)
}

// usesStart reports whether a topic is one of those that the source is first given.
func (p *placement) usesStart(topic string) bool {
	return knownIdentity(p.state, p.Source.Name, topic) == "" && (p.Source.Kafka.TopicPattern == "" || !HasStarted(p.state, p.Source.Name))
}

// Lags counts the files that a state has ingested, and those of the folder that it has not. With an error, or no Store, it returns only the first.
func (w *Watcher) Lags(ctx context.Context, state *journal.State) ([]Lag, error) {
	ingested := map[string]string{}
	for key, mark := range state.Marks {
		if name, isOurs := strings.CutPrefix(key, w.marks()); isOurs && !strings.Contains(name, "/") {
			ingested[name], _, _ = strings.Cut(mark, " ")
		}
	}
	lag := Lag{Position: int64(len(ingested)), End: Unknown, Behind: Unknown}
	if w.Store == nil {
		return []Lag{lag}, nil
	}
	files, err := w.Store.List(ctx, path.Dir(w.Source.Files.Prefix+"x"))
	if err != nil {
		return []Lag{lag}, fmt.Errorf("listing %s: %w", w.Location, err)
	}
	lag.End, lag.Behind = 0, 0
	for _, f := range files {
		if !w.wants(f) {
			continue
		}
		if lag.End++; ingested[url.PathEscape(f.Key)] != version(f.Size, f.Modified) {
			lag.Behind++
		}
	}
	return []Lag{lag}, nil
}
