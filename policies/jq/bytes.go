package jq

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"maps"
	"slices"
	"unsafe"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
)

var hashes = map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

type digester struct {
	hash.Hash
	sum []byte
}

// hashed returns the bytes that stand for a value: a text's own, or else its tojson. They must not be changed.
func (m *Machine) hashed(in value.Value) ([]byte, error) {
	text, ok := toString(m, in, nil)
	if !ok {
		return nil, m.exceed(value.ErrTooLarge)
	}
	return unsafe.Slice(unsafe.StringData(text.Str()), len(text.Str())), nil
}

func (d *digester) hex(m *Machine, in value.Value) (value.Value, error) {
	data, err := m.hashed(in)
	if err != nil || in.IsNull() {
		return value.Null, err
	}
	d.Reset()
	d.Write(data)
	d.sum = d.Sum(d.sum[:0])
	return value.String(value.View(hex.AppendEncode(m.Arena.Bytes(hex.EncodedLen(len(d.sum)))[:0], d.sum))), nil
}

func digest(algorithm string) extensionFunc {
	return func(m *Machine, in value.Value, _ []value.Value) (value.Value, error) {
		d, _ := m.prepared.digests.get(algorithm, func(string) (*digester, error) { return &digester{Hash: hashes[algorithm]()}, nil })
		return d.hex(m, in)
	}
}

func keyedDigest(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	key, err := m.argumentsKey(args)
	if err != nil {
		return value.Null, err
	}
	d, err := m.prepared.digests.get(key, func(string) (*digester, error) {
		algorithm := "sha256"
		if len(args) > 1 {
			algorithm = args[1].Str()
		}
		secret, err := m.Secret(args[0].Str())
		if err != nil {
			return nil, err
		} else if hashes[algorithm] == nil {
			return nil, fmt.Errorf("hmac has no hash %q; %s", algorithm, config.Suggest(algorithm, slices.Sorted(maps.Keys(hashes))))
		}
		return &digester{Hash: hmac.New(hashes[algorithm], []byte(secret))}, nil
	})
	if err != nil {
		return value.Null, err
	}
	return d.hex(m, in)
}

func checksum(m *Machine, in value.Value, _ []value.Value) (value.Value, error) {
	data, err := m.hashed(in)
	if err != nil || in.IsNull() {
		return value.Null, err
	}
	return value.Int(int64(crc32.ChecksumIEEE(data))), nil
}

// decimalFromBase64 without an argument takes Debezium's {scale, value}.
func decimalFromBase64(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	encoded, scale, wanted := in.Get("value"), in.Get("scale"), "without an argument it takes {scale, value}, the value as base64 text"
	if len(args) > 0 {
		encoded, scale, wanted = in, args[0], "it takes base64 text, and a whole number as the scale"
	}
	isWhole := scale.Number().Class == value.ClassInt
	if in.IsNull() && len(args) > 0 && !isWhole && !scale.IsNull() {
		return value.Null, errors.New("decimal_from_base64 takes a whole number as the scale")
	} else if in.IsNull() {
		return value.Null, nil
	}
	unscaled, err := base64.StdEncoding.DecodeString(encoded.Str())
	if err != nil || len(unscaled) == 0 || !isWhole {
		return value.Null, cannotApply("decimal_from_base64", in, wanted)
	}
	number, err := format.Decimal(unscaled, int(scale.Number().Int))
	if err != nil {
		return value.Null, cannotApply("decimal_from_base64", in, err.Error())
	}
	digits, _ := number.AsDigits()
	return value.Digits(m.adopt(digits)), nil
}
