package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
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

// children maps the processes that this one has started to their programs.
func children() map[int]string {
	found := map[int]string{}
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is valid.
	for _, file := range files {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		if parent, err := procStatus(pid, "PPid"); err != nil || parent != os.Getpid() {
			continue
		}
		if line, err := os.ReadFile(file); err == nil {
			found[pid], _, _ = strings.Cut(string(line), "\x00")
		}
	}
	return found
}

// childRunning finds the child of this process that was started as a program.
func childRunning(program string) (int, error) {
	for pid, running := range children() {
		if running == program {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("%s is not running", program)
}

// cpuTimes returns the CPU time so far of each child, by its program's name, and of this process.
func cpuTimes() map[string]time.Duration {
	programs := children()
	programs[os.Getpid()] = "simulators"
	times := map[string]time.Duration{}
	for pid, program := range programs {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
			times[filepath.Base(program)] += cpuTime(string(stat))
		}
	}
	return times
}

// cpuTime adds utime and stime, the 12th and 13th fields after the name. They are in hundredths of a second.
func cpuTime(stat string) (total time.Duration) {
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	for _, field := range fields[11:13] {
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}
