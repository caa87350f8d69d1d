package child

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"syscall"
)

// checkBinary returns an error if the kernel would refuse to load a file that is
// not a script.
func checkBinary(path string) error {
	machine, loader := describeELF(path)
	own, _ := describeELF(selfPath)
	_, loaderErr := os.Stat(loader)
	if machine != elf.EM_NONE && machine == own && (loader == "" || loaderErr == nil) {
		return nil
	}
	// An emulator may be registered for the file, and a container cannot see
	// the list of those, so only the kernel can tell.
	switch err := tryLoad(path); {
	case errors.Is(err, syscall.ENOEXEC):
		return contentError{fmt.Sprintf("it is neither a script nor a program for linux/%s", runtime.GOARCH), err}
	case errors.Is(err, syscall.ENOENT) && loader != "":
		return contentError{fmt.Sprintf("it needs the loader %q, which is not installed; it may be built for another C library", loader), err}
	}
	return nil
}

// describeELF returns the processor that a program is built for, and the path of
// its dynamic loader if it has one. Both are zero for a file that is not ELF.
func describeELF(path string) (machine elf.Machine, loader string) {
	file, err := elf.Open(path)
	if err != nil {
		return elf.EM_NONE, ""
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			text, _ := io.ReadAll(io.LimitReader(segment.Open(), syscall.PathMax))
			loader, _, _ = strings.Cut(string(text), "\x00")
		}
	}
	return file.Machine, loader
}

// tryLoad has the kernel load a program, and kills it before its first
// instruction, where a traced process stops. It fails with EPERM where tracing
// is forbidden.
func tryLoad(path string) error {
	runtime.LockOSThread() // the tracer is this thread
	defer runtime.UnlockOSThread()
	process, err := os.StartProcess(path, []string{path}, &os.ProcAttr{
		Sys: &syscall.SysProcAttr{Ptrace: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	_ = process.Kill()
	for { // the stop may be reported before the death
		var status syscall.WaitStatus
		_, err := syscall.Wait4(process.Pid, &status, 0, nil)
		if !errors.Is(err, syscall.EINTR) && (err != nil || !status.Stopped()) {
			return nil
		}
	}
}
