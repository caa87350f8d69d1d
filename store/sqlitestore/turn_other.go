//go:build !(linux || darwin || freebsd || netbsd || openbsd)

package sqlitestore

import "os"

// On these systems, the writers of different processes do not queue.
func lockFile(*os.File)   {}
func unlockFile(*os.File) {}
