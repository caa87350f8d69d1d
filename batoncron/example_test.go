package batoncron_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
	"github.com/baton/baton/store/memstore"
)

func Example() {
	locks, err := baton.New(memstore.New()) // in a service, a store that all instances share
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	schedule, err := batoncron.Parse("* * * * * *", "UTC") // every second
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = batoncron.Run(ctx, locks, batoncron.Job{
		Name:     "report",
		Schedule: schedule,
		Logger:   slog.New(slog.DiscardHandler),
		Func: func(context.Context, *baton.Lease, time.Time) error {
			fmt.Println("sending the report")
			stop()
			return nil
		},
	})
	fmt.Println(err)
	// Output:
	// sending the report
	// context canceled
}

// The clocks in New York skip from 02:00 to 03:00 on 8 March 2026.
func ExampleSchedule_Next() {
	schedule, err := batoncron.Parse("30 2 * * *", "America/New_York")
	if err != nil {
		log.Fatal(err)
	}
	tick := time.Date(2026, time.March, 7, 0, 0, 0, 0, time.UTC)
	for range 3 {
		tick = schedule.Next(tick)
		fmt.Println(tick.Format("Jan 2 15:04 MST"))
	}
	// Output:
	// Mar 7 02:30 EST
	// Mar 8 03:00 EDT
	// Mar 9 02:30 EDT
}
