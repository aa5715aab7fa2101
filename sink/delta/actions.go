// Package delta writes a table's Delta Lake log, which follows from the journal alone.
package delta

import (
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"streamer/internal/journal"
	"streamer/internal/table"
)

// action is a line of a commit, or a row of a checkpoint. One field is set.
type action struct {
	CommitInfo *commitInfo `json:"commitInfo,omitempty" parquet:"-"`
	Protocol   *protocol   `json:"protocol,omitempty"   parquet:"protocol,optional"`
	Metadata   *metadata   `json:"metaData,omitempty"   parquet:"metaData,optional"`
	Txn        *txn        `json:"txn,omitempty"        parquet:"txn,optional"`
	Add        *add        `json:"add,omitempty"        parquet:"add,optional"`
	Remove     *remove     `json:"remove,omitempty"     parquet:"remove,optional"`
}

type commitInfo struct {
	Timestamp  int64    `json:"timestamp"`
	Operation  string   `json:"operation"`
	Parameters struct{} `json:"operationParameters"`
	Engine     string   `json:"engineInfo"`
}

type protocol struct {
	MinReaderVersion int32 `json:"minReaderVersion" parquet:"minReaderVersion"`
	MinWriterVersion int32 `json:"minWriterVersion" parquet:"minWriterVersion"`
}

type metadata struct {
	ID               string            `json:"id"               parquet:"id"`
	Name             string            `json:"name"             parquet:"name"`
	Format           fileFormat        `json:"format"           parquet:"format"`
	SchemaString     string            `json:"schemaString"     parquet:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Configuration    map[string]string `json:"configuration"    parquet:"configuration"`
}

type fileFormat struct {
	Provider string            `json:"provider" parquet:"provider"`
	Options  map[string]string `json:"options"  parquet:"options"`
}

// txn ties a commit to the journal: AppID is the lake's id and Version the cursor.
type txn struct {
	AppID   string `json:"appId"   parquet:"appId"`
	Version int64  `json:"version" parquet:"version"`
}

type add struct {
	Path             string             `json:"path"             parquet:"path"`
	PartitionValues  map[string]*string `json:"partitionValues"  parquet:"partitionValues"`
	Size             int64              `json:"size"             parquet:"size"`
	ModificationTime int64              `json:"modificationTime" parquet:"modificationTime"`
	DataChange       bool               `json:"dataChange"       parquet:"dataChange"`
	Stats            string             `json:"stats"            parquet:"stats"`
}

type remove struct {
	Path              string `json:"path"              parquet:"path"`
	DeletionTimestamp int64  `json:"deletionTimestamp" parquet:"deletionTimestamp"`
	DataChange        bool   `json:"dataChange"        parquet:"dataChange"`

	Extended        bool               `json:"extendedFileMetadata,omitempty" parquet:"-"`
	PartitionValues map[string]*string `json:"partitionValues,omitzero"       parquet:"-"`
	Size            int64              `json:"size,omitempty"                 parquet:"-"`
}

// DataPath returns where a published extent is, within its table's folder.
func DataPath(schema *table.Schema, e *journal.Extent) string {
	path := []byte("data/")
	for i, column := range schema.PartitionBy {
		path = append(table.AppendFolder(path, column, e.Partition[i]), '/')
	}
	return string(path) + e.ID + ".parquet"
}

func logPath(schema *table.Schema, e *journal.Extent) string {
	return strings.ReplaceAll((&url.URL{Path: DataPath(schema, e)}).EscapedPath(), "+", "%2B")
}

func partitionValues(schema *table.Schema, e *journal.Extent) map[string]*string {
	values := make(map[string]*string, len(e.Partition))
	for i, column := range schema.PartitionBy {
		if values[column] = nil; e.Partition[i] != "" {
			values[column] = &e.Partition[i]
		}
	}
	return values
}

func addAction(schema *table.Schema, e *journal.Extent, dataChange bool) action {
	return action{Add: &add{
		Path: logPath(schema, e), PartitionValues: partitionValues(schema, e), Size: e.Bytes,
		ModificationTime: e.Created.UnixMilli(), DataChange: dataChange, Stats: string(e.Stats),
	}}
}

func removeAction(schema *table.Schema, e *journal.Extent, dataChange bool) action {
	return action{Remove: &remove{
		Path: logPath(schema, e), DeletionTimestamp: time.Now().UnixMilli(), DataChange: dataChange,
		Extended: true, PartitionValues: partitionValues(schema, e), Size: e.Bytes,
	}}
}

func protocolAction() action {
	return action{Protocol: &protocol{MinReaderVersion: 1, MinWriterVersion: 2}}
}

var typeNames = map[table.Kind]string{
	table.Bool: "boolean", table.Int: "integer", table.Long: "long", table.Real: "double", table.String: "string",
	table.Datetime: "timestamp", table.Date: "date", table.Timespan: "long", table.GUID: "string", table.Dynamic: "string", table.Binary: "binary",
}

func metadataAction(lakeID string, schema *table.Schema) action {
	type field struct {
		Name     string   `json:"name"`
		Type     string   `json:"type"`
		Nullable bool     `json:"nullable"`
		Metadata struct{} `json:"metadata"`
	}
	var fields []field
	for _, f := range schema.Fields {
		name, ok := typeNames[f.Type.Kind]
		if !ok {
			name = f.Type.String()
		}
		fields = append(fields, field{Name: f.Name, Type: name, Nullable: true})
	}
	text, _ := json.Marshal(fields)
	return action{Metadata: &metadata{
		ID:               uuid.NewSHA1(uuid.NameSpaceURL, []byte(lakeID+"/"+schema.Name)).String(),
		Name:             schema.Name,
		Format:           fileFormat{Provider: "parquet", Options: map[string]string{}},
		SchemaString:     `{"type":"struct","fields":` + string(text) + `}`,
		PartitionColumns: append([]string{}, schema.PartitionBy...),
		Configuration:    map[string]string{},
	}}
}
