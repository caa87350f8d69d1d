package command

import (
	"io"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9/logging"
	"google.golang.org/grpc/grpclog"
	"modernc.org/sqlite"
)

// configureLibraries sets up the stores' client libraries. These settings affect
// the whole process, so Baton's own packages leave them to the program.
func configureLibraries() {
	// What these log also comes back as an error, and stderr is shared with the command.
	logging.Disable()
	_ = mysql.SetLogger(&mysql.NopLogger{}) // fails only for nil
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))

	// Use open file description locks, which only Linux has. A POSIX lock is
	// dropped when the process closes any descriptor of the file.
	_, _ = sqlite.OFDLocking(true)
}
