package redisnode

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// An epoch is a stretch in which the server has forgotten nothing. Its record is a
// hash with no expiry: one for a server, or on Cluster one for each slot. This file
// decides what follows when the record and the server do not match. epoch.lua notices
// that, and settle.go does the reading and writing.

// Besides the fields of [epochRecord], the hash has copies of claims and a list of
// jobs, in fields that start with these. claims.lua and jobs.lua describe them.
// On a Redlock node the hash also has the field "forgotten"; see jobs.lua.
const claimField, jobField = "claim ", "job "

// epochRecord is the record of an epoch. Times are Unix ms by the server's clock.
type epochRecord struct {
	Epoch int64  `redis:"epoch"` // 0 if there is no record
	Start int64  `redis:"start"` // from when the guard counts
	Cause string `redis:"cause"`
	Seen  int64  `redis:"seen"` // about when the last step was made

	// An unmarked tick after DoubtFrom and up to DoubtTo may have run.
	DoubtFrom int64 `redis:"doubt_from"`
	DoubtTo   int64 `redis:"doubt_to"`

	// These name the server. All but Node are empty if it would not tell.
	Server  string `redis:"server"` // the fingerprint of epoch.lua
	Run     string `redis:"run_id"`
	ReplID  string `redis:"replid"`
	ReplID2 string `redis:"replid2"`
	Node    string `redis:"node"` // its id in a Cluster

	Replicas int64 `redis:"replicas"` // the most that it has had at once, or [unknownReplicas]
	Acks     int64 `redis:"acks"`     // the fewest that any writer waits for, or [noWriter]
	Durable  bool  `redis:"durable"`  // it persists every write
	Copies   int64 `redis:"copies"`   // what must be copied into the record

	// Cold is set by a script that was new to the server and could not run INFO.
	Cold bool `redis:"cold"`

	// Revision changes with every write of the fields above, but for Seen.
	Revision string `redis:"revision"`
}

const (
	unknownReplicas = -1
	noWriter        = math.MaxInt32
)

// What is copied into the record, by the keys that the server's policy can evict.
const copyNothing, copyClaims, copyClaimsAndJobs = 0, 1, 2

// fields returns the arguments of HSET for the record.
func (r *epochRecord) fields() []any {
	return []any{
		"epoch", r.Epoch, "start", r.Start, "cause", r.Cause, "seen", r.Seen, "doubt_from", r.DoubtFrom, "doubt_to", r.DoubtTo,
		"server", r.Server, "run_id", r.Run, "replid", r.ReplID, "replid2", r.ReplID2, "node", r.Node,
		"replicas", r.Replicas, "acks", r.Acks, "durable", r.Durable, "copies", r.Copies, "revision", r.Revision,
	}
}

// recordFields are the names of all the fields of [epochRecord].
var recordFields = func() []string {
	names := []string{"cold"}
	for i, name := range new(epochRecord).fields() {
		if i%2 == 0 {
			names = append(names, name.(string))
		}
	}
	return names
}()

// survey is what a server says of itself, and what the client knows of it.
type survey struct {
	now         time.Time // by the server's clock
	info        info      // empty if the user may not read it
	fingerprint string    // empty if scripts may not run INFO
	node        string
	durable     bool

	inCluster bool
	acks      int64 // how many replicas the client waits for, or [noWriter]
	hadRecord bool  // the client has seen a record on this server
	cold      bool  // the server did not have the script, so no step has been made in this process
}

// started returns a time by which the server's process had started, or 0 if that is
// unknown. Redis tells its age in whole seconds.
func (s *survey) started() int64 {
	if s.info["uptime_in_seconds"] == "" {
		return 0
	}
	return min(s.now.UnixMilli(), (s.now.Unix()-s.info.number("uptime_in_seconds")+1)*1000)
}

// replID2 returns the replication id of the primary that this server has succeeded, if any.
func (s *survey) replID2() string {
	if id := s.info["master_replid2"]; strings.Trim(id, "0") != "" {
		return id
	}
	return ""
}

func (s *survey) promoted() bool { return s.replID2() != "" }

func (s *survey) evicted() bool { return s.info.number("evicted_keys") > 0 }

func (s *survey) flushed() bool {
	for _, command := range []string{"flushall", "flushdb", "swapdb"} {
		if stats := s.info["cmdstat_"+command]; stats != "" && !strings.HasPrefix(stats, "calls=0,") {
			return true
		}
	}
	return false
}

// copies returns what this server's eviction policy needs to have copied.
func (s *survey) copies() int64 {
	switch policy := s.info["maxmemory_policy"]; {
	case s.fingerprint == "": // a change of the policy would go unseen
	case policy == "noeviction":
		return copyNothing
	case strings.HasPrefix(policy, "volatile-"):
		return copyClaims
	}
	return copyClaimsAndJobs
}

// loss is something that may have made the server forget. The zero value is none.
type loss struct {
	cause string // as a clause

	// atStart is set if the loss was over when the server's process started.
	// Otherwise it is dated from when it was noticed.
	atStart bool

	// sudden is set if the loss can follow a step at once, as a flush can.
	sudden bool

	keepsMarks bool
}

const causeStart, causeNewPolicy = "Redis has just started", "Redis has been set to evict keys"

// lossSince returns what may have been lost since the record was written.
func (s *survey) lossSince(old *epochRecord) loss {
	if old.Epoch == 0 {
		return s.lossOfRecord()
	}
	if s.fingerprint == "" || old.Run == "" {
		if old.Cold || old.Node != s.node {
			return loss{cause: "Redis seems to have restarted or failed over"}
		}
		return loss{}
	}
	// Redis drops the second replication id when it has long been without replicas.
	same := s.info["run_id"] == old.Run && (!s.promoted() || s.replID2() == old.ReplID2)
	// A server that was running at the last step did not get the data by restarting.
	wasRunning := s.started() < old.Seen
	switch {
	case same, s.promoted() && wasRunning && s.replID2() == old.ReplID && old.coversReplicas():
	case s.promoted() || wasRunning || old.Replicas > 0:
		return loss{cause: "Redis has failed over"}
	case !old.Durable || !s.durable:
		return loss{cause: "Redis has restarted", atStart: s.started() > 0}
	}
	if s.copies() > old.Copies {
		// The claims have no copies until their holders renew them.
		return loss{cause: causeNewPolicy, keepsMarks: s.copies() == copyClaims || !s.evicted()}
	}
	return loss{}
}

// coversReplicas reports whether every write that counted was on every replica.
func (r *epochRecord) coversReplicas() bool {
	return r.Replicas > 0 && r.Acks >= r.Replicas && r.Acks != noWriter
}

// lossOfRecord explains why there is no record. That can always be a first use.
func (s *survey) lossOfRecord() loss {
	switch {
	case s.started() == 0:
		return loss{cause: "Redis has no record of earlier locks, and without INFO it cannot say why", sudden: true}
	case s.flushed():
		return loss{cause: "Redis has been flushed", sudden: !s.cold}
	case s.promoted():
		return loss{cause: "Redis has failed over"}
	case s.evicted():
		// The other policies take the keys that are idle.
		return loss{cause: "Redis has evicted keys", sudden: !s.cold && s.info["maxmemory_policy"] == "allkeys-random"}
	case s.hadRecord:
		return loss{cause: "Redis has lost its data", sudden: !s.cold}
	}
	return loss{cause: causeStart, atStart: true}
}

// migrated reports whether a record that names another server has come with its slot,
// to a node whose last loss was over by the given date.
func (s *survey) migrated(old *epochRecord, date int64) bool {
	return s.inCluster && old.Epoch != 0 && old.Node != s.node && !old.Cold && old.Seen > date &&
		(!s.promoted() || s.replID2() != old.ReplID)
}

// successor returns the record that follows old, given a loss that was over by date.
func (s *survey) successor(old *epochRecord, l loss, date int64) epochRecord {
	now := s.now.UnixMilli()
	next := *old
	next.Revision = strconv.FormatInt(s.now.UnixMicro(), 10)
	next.Node, next.Durable = s.node, s.durable
	next.Acks = min(old.Acks, s.acks)
	if old.Start > now+primaryPause.Milliseconds() {
		next.Start = now // the clock has gone back
	}
	if old.Epoch == 0 {
		next.Replicas = unknownReplicas
	}
	if s.info["connected_slaves"] != "" {
		next.Replicas = max(next.Replicas, s.info.number("connected_slaves"))
	}
	if old.Epoch == 0 || s.fingerprint != "" {
		next.Copies = max(old.Copies, s.copies()) // never less, or copies would go stale
	}
	if l.cause != "" || s.fingerprint != "" {
		next.Server, next.Run, next.ReplID, next.ReplID2 = "", "", "", ""
	}
	if s.fingerprint != "" {
		next.Server, next.Run, next.ReplID, next.ReplID2 = s.fingerprint, s.info["run_id"], s.info["master_replid"], s.replID2()
	}
	if l.cause != "" {
		next.Epoch, next.Start, next.Cause, next.Acks = max(old.Epoch+1, s.now.UnixMicro()), max(next.Start, date), l.cause, s.acks
		if !l.keepsMarks {
			next.DoubtFrom, next.DoubtTo = s.ticksInDoubt(old, l, date)
		}
	}
	// This is too long ago to stand for a check, so the next step makes its own.
	next.Seen = now - 100
	return next
}

// ticksInDoubt returns the range of the ticks whose marks may be lost.
func (s *survey) ticksInDoubt(old *epochRecord, l loss, date int64) (from, to int64) {
	const minute, spared = 60_000, 2_000
	to = date
	if idle := old.Seen < date-minute; idle && !l.sudden {
		// The loss is probably long past, and the runner that has noticed it should
		// not lose its own tick.
		to = max(date-spared, min(s.started(), date))
	}
	if old.Epoch == 0 {
		return date - minute, to // any older tick would be in doubt on every new server
	}
	return 0, max(to, old.DoubtTo)
}
