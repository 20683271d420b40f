package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// procStatus reads a number from /proc/PID/status.
func procStatus(pid int, field string) (int, error) {
	path := fmt.Sprintf("/proc/%d/status", pid)
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(data)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == field+":" {
			return strconv.Atoi(words[1])
		}
	}
	return 0, fmt.Errorf("%s has no %s", path, field)
}

func residentMiB(pid int) (float64, error) {
	kib, err := procStatus(pid, "VmRSS")
	return float64(kib) / 1024, err
}

// childRunning finds the child of this process that was started as a program.
func childRunning(program string) (int, error) {
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		if parent, err := procStatus(pid, "PPid"); err != nil || parent != os.Getpid() {
			continue
		}
		if line, err := os.ReadFile(file); err == nil && strings.HasPrefix(string(line), program+"\x00") {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("%s is not running", program)
}
