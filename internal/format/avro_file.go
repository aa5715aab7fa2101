package format

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/avro/ocf"

	"streamer/internal/config"
	"streamer/internal/value"
)

const (
	avroMagic      = "Obj\x01"
	avroMarkerSize = 16
)

// avroFile reads an object container file.
type avroFile struct {
	codec  *Codec
	layout Layout
	in     *bufio.Reader

	record     avroType
	compressor ocf.BoundedDecompressor
	// marker ends the header and each block.
	marker []byte

	// reader has the rest of a block, with left records in it. Its fault ends the file, once the records before it have been given.
	reader avroReader
	left   int64
}

// openAvro reads a container. body is the format of the events, if it is from Event Hubs Capture.
func (c *Codec) openAvro(r io.Reader, body config.Format) (*avroFile, error) {
	f := &avroFile{codec: c, in: bufio.NewReader(r), layout: Layout{Format: config.JSON, piece: true}}
	if err := f.readHeader(); err != nil {
		return nil, fmt.Errorf("not an Avro container with the codec null, deflate, snappy or zstandard: %w", err)
	}
	if f.layout.capture {
		if f.layout = (Layout{Format: body, capture: true}); body == config.Avro && c.schema == nil && c.registry == nil {
			f.layout.Format = config.JSON
		}
	}
	return f, nil
}

// fail notes a fault in the middle of the header or a block, where the file may not end.
func (f *avroFile) fail(err error) {
	if errors.Is(err, io.EOF) {
		f.reader.stop(errAvroEnds)
	} else if err != nil {
		f.reader.stop(err)
	}
}

func (f *avroFile) long() int64 {
	n, err := binary.ReadVarint(f.in)
	if f.fail(err); f.reader.stopped != nil {
		return 0
	}
	return n
}

func (f *avroFile) take(size int64) []byte {
	if size < 0 || size > int64(f.codec.limits.MaxValueSize) {
		f.fail(errors.New("a block is larger than limits.max_value_size"))
		return nil
	}
	data := make([]byte, size)
	_, err := io.ReadFull(f.in, data)
	f.fail(err)
	return data
}

func (f *avroFile) readHeader() (err error) {
	if string(f.take(int64(len(avroMagic)))) != avroMagic {
		return errors.New("it starts with other bytes")
	}
	var schemaText, compression string
	for count := f.long(); count != 0; count = f.long() {
		if count < 0 {
			count = -count
			f.long() // their size
		}
		for ; count > 0 && f.reader.stopped == nil; count-- {
			switch key, text := string(f.take(f.long())), f.take(f.long()); key {
			case "avro.schema":
				schemaText = string(text)
			case "avro.codec":
				compression = string(text)
			}
		}
	}
	if f.marker = f.take(avroMarkerSize); f.reader.stopped != nil {
		return f.reader.stopped
	} else if f.compressor, err = avroCompressor(compression); err != nil {
		return err
	}
	compiler, root, err := newAvroCompiler(schemaText)
	if err != nil {
		return err
	}
	f.layout.capture = qualified(root.Namespace, root.Name) == captureSchema
	compiler.verbatim = f.layout.capture
	f.record = compiler.compile(root, "")
	return nil
}

// avroCompressor returns nil for blocks that are not compressed.
func avroCompressor(name string) (_ ocf.BoundedDecompressor, err error) {
	var codec ocf.Codec
	switch name {
	case "", "null":
	case "deflate":
		codec = ocf.DeflateCodec(1)
	case "snappy":
		codec = ocf.SnappyCodec()
	case "zstandard":
		codec, err = ocf.ZstdCodec(nil, nil)
	default:
		err = fmt.Errorf("its codec is %.20q", name)
	}
	if codec == nil {
		return nil, err
	}
	return codec.(ocf.BoundedDecompressor), err //nolint:forcetypeassert // all of the library's are
}

func (f *avroFile) readBlock() {
	const mostEmptyRecords = 4096
	if _, err := f.in.Peek(1); err != nil {
		f.reader.stop(err)
		return
	}
	count, block := f.long(), f.take(f.long())
	if !bytes.Equal(f.take(avroMarkerSize), f.marker) {
		f.fail(errors.New("a block does not end in the file's marker"))
	}
	if f.compressor != nil && count != 0 && f.reader.stopped == nil {
		var err error
		block, err = f.compressor.DecompressBounded(block, int64(f.codec.limits.MaxValueSize))
		f.fail(err)
	}
	if count < 0 || count > int64(len(block))+mostEmptyRecords {
		f.fail(errAvroNumber)
	}
	if count > 0 && f.reader.stopped == nil {
		f.reader.data, f.left = block, count
	}
}

func (f *avroFile) next() (Layout, []Message, error) {
	var messages []Message
	r, size := &f.reader, 0
	for r.builder = f.codec.newBuilder(); r.stopped == nil && len(messages) < maxMessagesAtOnce && size < blockSize; {
		if f.left == 0 {
			f.readBlock()
			continue
		}
		var m Message
		m.Record, m.Refused = r.finish(f.record(r, 0))
		if f.left--; f.left == 0 && len(r.data) > 0 {
			r.stop(errAvroLeftOver)
		}
		if r.stopped != nil {
			break
		}
		if f.layout.capture {
			m = captured(m.Record)
		} else {
			m.size = approximateSize(m.Record)
		}
		messages, size, r.arena.Used = append(messages, m), size+m.Size(), 0
	}
	if len(messages) > 0 {
		return f.layout, messages, nil
	} else if errors.Is(r.stopped, io.EOF) {
		return f.layout, nil, io.EOF
	}
	return f.layout, nil, r.cause("the Avro container is damaged or cut short: %w")
}

// captured returns the event that Event Hubs Capture has stored.
func captured(event value.Value) Message {
	m := Message{Value: bytesOf(event.Get("Body")), Line: event.Get("SequenceNumber").Number().Int}
	for _, layout := range []string{"1/2/2006 3:04:05 PM", "1/2/2006 15:04:05", time.RFC3339} {
		if t, err := time.Parse(layout, event.Get("EnqueuedTimeUtc").Str()); err == nil {
			m.Time = t
		}
	}
	for _, field := range []string{"SystemProperties", "Properties"} {
		for _, property := range event.Get(field).Members() {
			if v := property.Value; !v.IsNull() && v.Kind() != value.KindString {
				property.Value = value.String(v.String())
			}
			header := Header{property.Key, bytesOf(property.Value)}
			if m.Headers = append(m.Headers, header); header.Key == "x-opt-partition-key" {
				m.Key = header.Value
			}
		}
	}
	return m
}
