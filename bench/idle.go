package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// measureIdle prints a process's share of a core over the -idle period, and its memory at the end.
func measureIdle(pid int, when string) error {
	time.Sleep(settling)
	before, err := cpuTime(pid)
	if err != nil {
		return err
	}
	time.Sleep(*idle)
	after, err := cpuTime(pid)
	if err != nil {
		return err
	}
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return err
	}
	var mapped, resident, fromFiles int
	if _, err := fmt.Sscan(string(statm), &mapped, &resident, &fromFiles); err != nil {
		return err
	}
	pagesInMiB := 1 << 20 / os.Getpagesize()
	fmt.Printf("idle      %.2f%% of a core, %d MiB resident (%d of them the binary's pages), over %s %s\n",
		100*(after-before).Seconds()/idle.Seconds(), resident/pagesInMiB, fromFiles/pagesInMiB, *idle, when)
	return nil
}

func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat)) // as proc(5) lists them
	if fields[2] == "Z" {
		return 0, errors.New("streamer has exited")
	}
	const tick = 10 * time.Millisecond
	var user, system int64
	_, err = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	return time.Duration(user+system) * tick, err
}
