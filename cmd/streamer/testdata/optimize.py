"""Commits to a table's Delta log as another program would: it compacts the table."""

import os
import sys

import deltalake

assert deltalake.DeltaTable(sys.argv[1]).optimize.compact()["numFilesRemoved"] > 0
os._exit(0)
