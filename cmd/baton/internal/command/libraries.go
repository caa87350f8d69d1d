package command

import (
	"io"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9/logging"
	"google.golang.org/grpc/grpclog"
	"modernc.org/sqlite"
)

// configureLibraries makes the process-wide settings that a library must leave
// to its program.
func configureLibraries() {
	// What these log also comes back as an error, and stderr is shared with the command.
	logging.Disable()
	_ = mysql.SetLogger(&mysql.NopLogger{}) // fails only for nil
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))

	// Unlike POSIX locks, these outlast the closing of another descriptor of
	// the file. Only Linux has them.
	_, _ = sqlite.OFDLocking(true)
}
