package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// measureIdle prints a process's share of a core over the -idle period, and its resident memory at the end.
func measureIdle(pid int, when string) error {
	time.Sleep(settling)
	before, _, err := usage(pid)
	if err != nil {
		return err
	}
	time.Sleep(*idle)
	after, residentMiB, err := usage(pid)
	if err != nil {
		return err
	}
	fmt.Printf("idle      %.2f%% of a core, %.0f MiB resident, over %s %s\n", 100*(after-before).Seconds()/idle.Seconds(), residentMiB, *idle, when)
	return nil
}

func usage(pid int) (cpu time.Duration, residentMiB float64, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0, err
	}
	const tick = 10 * time.Millisecond
	var user, system, pages int64
	fields := strings.Fields(string(stat)) // as proc(5) lists them
	if fields[2] == "Z" {
		return 0, 0, errors.New("streamer has exited")
	}
	_, err = fmt.Sscan(fields[13]+" "+fields[14]+" "+fields[23], &user, &system, &pages)
	return time.Duration(user+system) * tick, float64(pages*int64(os.Getpagesize())) / (1 << 20), err
}
