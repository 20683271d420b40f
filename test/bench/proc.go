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

// processes maps a sandbox's programs to their processes. Each writes to a log of its name.
func (c *cluster) processes() map[string]int {
	found := map[string]int{}
	logs, _ := filepath.EvalSymlinks(filepath.Dir(c.LogFile("any"))) // With no logs, nothing is found.
	outputs, _ := filepath.Glob("/proc/[0-9]*/fd/1")                 // The pattern is valid.
	for _, output := range outputs {
		pid, _ := strconv.Atoi(strings.Split(output, "/")[2])
		if parent, err := procStatus(pid, "PPid"); err != nil || parent != os.Getpid() {
			continue
		}
		if file, err := os.Readlink(output); err == nil && filepath.Dir(file) == logs {
			found[strings.TrimSuffix(filepath.Base(file), ".log")] = pid
		}
	}
	return found
}

func (c *cluster) residentMiB(program string) (float64, error) {
	pid, running := c.processes()[program]
	if !running {
		return 0, fmt.Errorf("%s is not running", program)
	}
	kib, err := procStatus(pid, "VmRSS")
	return float64(kib) / 1024, err
}

// cpuTimes returns the CPU time so far of each program, and of this process.
func (c *cluster) cpuTimes() map[string]time.Duration {
	programs := c.processes()
	programs["simulators"] = os.Getpid()
	times := map[string]time.Duration{}
	for program, pid := range programs {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
			times[program] = cpuTime(string(stat))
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
