#!/usr/bin/env bash
# Runs one Apache Kafka node (KRaft) on loopback, in the foreground. Needs Java 17 and Maven.
#
#   deploy/kafka-local.sh [PORT [DATA_FOLDER [CONTROLLER_PORT]]]
#   deploy/kafka-local.sh --install      only fetch the jars
#
# KAFKA_PROPERTIES may hold further lines for server.properties.
set -euo pipefail

version=4.4.0
jars="${STREAMER_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/streamer/peers}/kafka-$version"

if [ ! -d "$jars" ]; then
  project=$(mktemp -d)
  cat >"$project/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka-local</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
  mvn -q -B -f "$project/pom.xml" dependency:copy-dependencies -DoutputDirectory="$project/jars" >&2
  mkdir -p "$(dirname "$jars")"
  mv "$project/jars" "$jars"
  rm -r "$project"
fi
[ "${1:-}" = --install ] && exit

port=${1:-9092}
data=${2:-$(mktemp -d)}
controller=${3:-$((port + 1))}
mkdir -p "$data"
cat >"$data/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
advertised.listeners=PLAINTEXT://127.0.0.1:$port
log.dirs=$data/logs
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
group.initial.rebalance.delay.ms=0
${KAFKA_PROPERTIES:-}
PROPERTIES

java=(java -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*")
if [ ! -f "$data/logs/meta.properties" ]; then
  "${java[@]}" kafka.tools.StorageTool format --cluster-id="$("${java[@]}" kafka.tools.StorageTool random-uuid)" --config "$data/server.properties"
fi
echo "Kafka $version is starting on 127.0.0.1:$port, with its data in $data" >&2
exec "${java[@]}" kafka.Kafka "$data/server.properties"
