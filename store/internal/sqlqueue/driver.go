package sqlqueue

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/sqlsettings"
	"github.com/baton/baton/store/internal/batch"
)

const pingTimeout = 8 * time.Second

type driver struct {
	db       *sql.DB
	settings sqlsettings.Settings
	dialect  Dialect
	env      seam.Env
	client   string // marks the rows of this driver's waiters
	lanes    [2]*batch.Queue
	waiters  *waiters
	pool     *pool        // nil unless the driver manages the connections to a server
	ready    atomic.Bool  // the schema has been checked
	swept    atomic.Int64 // when the last sweep began, in Unix seconds
	applied  atomic.Int64 // when the last batch was sent, in Unix milliseconds

	replicated Replicated            // the dialect, or nil if the database cannot fail over
	guard      time.Duration         // the length of the guard; 0 if there is none
	known      atomic.Pointer[epoch] // the latest that this client has seen; nil before the first step
	failed     atomic.Bool           // a batch has failed, perhaps because the server has changed

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	mu     sync.Mutex // orders the start of a goroutine with Close
	wg     sync.WaitGroup
}

// claimState is the driver's [seam.Claim.Data].
type claimState struct {
	token  atomic.Int64 // 0 unless the last answer said that the claim holds
	waited atomic.Bool  // it has had to wait, so others have probably joined behind it
}

func stateOf(claim *seam.Claim) *claimState { return claim.Data.(*claimState) }

// note takes an answer, and returns by how much it changes the number of claims that hold.
func (c *claimState) note(a Answer) int {
	if a.State == Waiting {
		c.waited.Store(true)
	}
	if a.State != Held {
		a.Token = 0
	}
	return cmp.Compare(a.Token, 0) - cmp.Compare(c.token.Swap(a.Token), 0)
}

func newDriver(db *sql.DB, settings sqlsettings.Settings, dialect Dialect, env seam.Env) *driver {
	d := &driver{db: db, settings: settings, dialect: dialect, env: env, client: rand.Text()}
	if d.replicated, _ = dialect.(Replicated); d.replicated != nil {
		d.guard = seam.GuardLength(settings.Guard)
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	for i := range d.lanes {
		var graces graceCache
		d.lanes[i] = batch.New(batch.Config{
			Send: func(ctx context.Context, steps []*seam.Step) { d.send(graces.share(ctx), steps) },
			Size: MaxBatch, MaxInFlight: 3, Stall: 50 * time.Millisecond,
			Gather: true, LeavesApart: d.replicated != nil, ShareContexts: true,
		})
	}
	d.waiters = newWaiters(func() { d.spawn(d.watch) })
	if settings.OwnPool {
		db.SetMaxOpenConns(poolSize)
		db.SetMaxIdleConns(poolSize)
		if d.replicated != nil {
			d.pool = newPool(db, d.waiters)
		}
	}
	return d
}

// spawn runs f in a goroutine that Close ends and waits for. After Close it
// reports false instead.
func (d *driver) spawn(f func(ctx context.Context)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	open := d.ctx.Err() == nil
	if open {
		d.wg.Go(func() { f(d.ctx) })
	}
	return open
}

func (d *driver) Traits() seam.Traits { return seam.Traits{Guard: d.guard} }

func (d *driver) Submit(step *seam.Step) { d.lanes[d.dialect.Lane(step.Claim.Name)].Add(step) }

func (d *driver) send(ctx context.Context, steps []*seam.Step) {
	// A batch of leaves may lock rows without their names' locks. If all batches go through
	// their names in the same order, that makes no deadlock. [Batch.Bulk] needs the order too.
	slices.SortStableFunc(steps, func(a, b *seam.Step) int { return strings.Compare(a.Claim.Name, b.Claim.Name) })
	encoded, alone := make([]Step, len(steps)), d.waiters.sending(steps)
	for i, s := range steps {
		encoded[i] = newStep(ops[s.Op], s.Claim)
		if s.Op == seam.Renew {
			encoded[i].Token = stateOf(s.Claim).token.Load()
		}
		encoded[i].Volatile = s.Op != seam.Join && s.Op != seam.Try && !s.Detach &&
			(!s.Claim.Resumed || s.Claim.Movable) && s.Claim.TTL <= time.Minute
		encoded[i].alone, encoded[i].from = alone[i], s
	}
	for len(encoded) > 0 {
		encoded = d.applyAndAnswer(ctx, encoded)
	}
}

// applyAndAnswer makes one transaction. It returns the steps that were declined.
func (d *driver) applyAndAnswer(ctx context.Context, steps []Step) (declined []Step) {
	outcome, err := d.apply(ctx, steps...)
	if err != nil {
		for _, step := range steps {
			step.from.Done(seam.Result{}, err)
		}
		return nil
	}
	gained := 0
	for i, step := range steps {
		if outcome.Answers[i].State == Declined {
			step.alone = false
			declined = append(declined, step)
			continue
		}
		s := step.from
		gained += stateOf(s.Claim).note(outcome.Answers[i])
		result, err := outcome.result(outcome.Answers[i], s)
		if rest := d.waiters.answered(s.Claim.ID, outcome.Answers[i]); rest > 0 {
			result.Poll = rest
		}
		if s.Detach && result.State == seam.Held && result.Trust > 0 && s.Claim.TTL > d.guard {
			d.answerOnceReplicated(s, result, outcome.epoch)
		} else {
			s.Done(result, err)
		}
	}
	d.pool.noteSteps(len(steps), gained)
	d.sweepIfDue()
	return declined
}

func (d *driver) apply(ctx context.Context, steps ...Step) (outcome Outcome, err error) {
	err = d.call(ctx, func(conn *sql.Conn) error {
		d.checkCrowding(ctx, conn)
		outcome, err = d.applyOn(ctx, conn, steps)
		return err
	})
	return outcome, err
}

func (d *driver) applyOn(ctx context.Context, conn *sql.Conn, steps []Step) (Outcome, error) {
	ctx, stop := withGrace(ctx)
	defer stop()
	d.applied.Store(time.Now().UnixMilli())
	outcome, err := d.applyInEpoch(ctx, conn, steps)
	if err != nil {
		return Outcome{}, err
	}
	for _, grant := range outcome.Grants {
		d.granted(grant)
	}
	return outcome, nil
}

func (d *driver) granted(grant Grant) {
	if grant.Token > 0 && d.waiters.granted(grant.ID) {
		d.env.Wake(grant.ID, grant.Token)
	}
}

func (d *driver) Mark(ctx context.Context, claim *seam.Claim) (seam.MarkResult, error) {
	outcome, err := d.apply(ctx, newStep(Mark, claim))
	if err != nil {
		return 0, err
	}
	switch state := outcome.Answers[0].State; {
	case state == Marked && claim.Tick <= outcome.epoch.doubt:
		return seam.InDoubt, nil
	case state == Marked:
		return seam.Marked, nil
	case state == Passed:
		return seam.Passed, nil
	}
	return seam.NotHeld, nil
}

var idForm = regexp.MustCompile(`^[[:graph:]]{1,64}$`)

func (d *driver) Evict(ctx context.Context, name, id string) (bool, error) {
	if !idForm.MatchString(id) {
		return false, nil
	}
	outcome, err := d.apply(ctx, Step{Op: Leave, Name: Text(name), ID: id})
	if err != nil {
		return false, err
	}
	return outcome.Answers[0].State == Left, nil
}

func (d *driver) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return d.retry(ctx, func(conn *sql.Conn) error { return d.setUp(ctx, conn) })
}

func (d *driver) Close(ctx context.Context) error {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	for _, lane := range d.lanes {
		lane.Close(ctx)
	}
	seam.Wait(ctx, &d.wg)
	d.pool.close()
	return nil
}
