package main

import "github.com/spf13/cobra"

func (c *cli) outwardCommands() []*cobra.Command {
	return []*cobra.Command{c.sqlCommand(), c.exportCommand(), c.statusCommand()}
}
