package redisnode

import (
	"strings"
	"sync"
)

// A name holds no control character, so no lock key has aux after its prefix.
const aux = "\x1f"

// The kinds of key that stand beside a lock key.
const (
	queueKind  = "queue1:"
	markKind   = "mark:"
	tokenKind  = "token"
	vacantKind = "vacant"
)

const (
	slots    = 16384
	blankTag = "@@@@"
)

// layout names the keys and channels under one prefix.
type layout struct {
	prefix string

	// untagged is set if the prefix's first braces are "{}": Cluster then
	// hashes the whole of every key.
	untagged bool

	// blankSlot is the slot of a tagged key that has the blank tag.
	blankSlot uint16
}

func newLayout(prefix string) layout {
	_, afterBrace, _ := strings.Cut(prefix, "{")
	return layout{
		prefix:    prefix,
		untagged:  strings.HasPrefix(afterBrace, "}"),
		blankSlot: slotOf(prefix + aux + "{" + blankTag + "}"),
	}
}

// key returns the key of a kind and name that lies in the slot.
//
// The tag is always the last of the bytes that Cluster hashes, and the hash is
// linear. So a tag shifts the slot by the same bits whatever comes before it.
func (l layout) key(slot uint16, kind, name string) string {
	if l.untagged {
		stem := l.prefix + aux + kind + name + aux
		return stem + string(tags()[slot^slotOf(stem+blankTag)][:])
	}
	return l.prefix + aux + "{" + string(tags()[slot^l.blankSlot][:]) + "}" + kind + name
}

// queuePattern matches the queue keys of the names that start with namePrefix.
func (l layout) queuePattern(namePrefix string) string {
	if l.untagged {
		return literal(l.prefix+aux+queueKind+namePrefix) + "*"
	}
	return literal(l.prefix) + aux + "{????}" + queueKind + literal(namePrefix) + "*"
}

// nameOfQueue returns the name in a key that matches a queuePattern.
func (l layout) nameOfQueue(key string) string {
	_, name, _ := strings.Cut(key[len(l.prefix):], queueKind)
	name, _, _ = strings.Cut(name, aux)
	return name
}

func (l layout) channelStem() string { return l.prefix + aux + "wake:" }

var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace

// tags gives, for each shift of a slot, four letters from @ to O
// that cause it in place of the blank tag.
var tags = sync.OnceValue(func() *[slots][4]byte {
	var table [slots][4]byte
	blank := crc16(blankTag)
	for i, missing := 0, slots; missing > 0; i++ {
		tag := [4]byte{'@' + byte(i>>12), '@' + byte(i>>8&15), '@' + byte(i>>4&15), '@' + byte(i&15)}
		if entry := &table[(crc16(string(tag[:]))^blank)%slots]; entry[0] == 0 {
			*entry = tag
			missing--
		}
	}
	return &table
})

// slotOf returns the Cluster slot of a key. go-redis does not export its own.
func slotOf(key string) uint16 {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	return crc16(key) % slots
}

// crc16 is CRC-16/XMODEM.
func crc16(s string) (crc uint16) {
	for i := range len(s) {
		x := crc>>8 ^ uint16(s[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc
}
