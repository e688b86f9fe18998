#!/bin/sh
# Usage: outside.sh NAME COMMAND...
# Runs the command in new namespaces, under cgroups called NAME, and removes those however the command ends.
set -eu
name=$1
shift

cgroups=
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
  # In version 2, a cgroup that holds processes cannot hand its controllers down.
  cgroups=/sys/fs/cgroup/$name
else
  while IFS=: read -r _ controllers own; do
    hierarchy=${controllers#name=}
    parent=/sys/fs/cgroup/${hierarchy:-unified}$own
    [ ! -d "$parent" ] || cgroups="$cgroups ${parent%/}/$name"
  done </proc/self/cgroup
fi

sandbox=
clean_up() {
  trap '' INT TERM HUP
  [ -z "$sandbox" ] || kill -s KILL "$sandbox" 2>/dev/null || true
  for cgroup in $cgroups; do
    # The kernel takes a moment to end a namespace's processes.
    tries=150
    while [ -d "$cgroup" ] && [ $((tries -= 1)) -gt 0 ]; do
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.2
    done
  done
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

for cgroup in $cgroups; do
  mkdir "$cgroup"
  for setting in cpuset.cpus cpuset.mems; do
    [ ! -f "$cgroup/../$setting" ] || cat "$cgroup/../$setting" >"$cgroup/$setting"
  done
done

(
  for cgroup in $cgroups; do echo 0 >"$cgroup/cgroup.procs"; done
  exec unshare --net --mount --pid --uts --ipc --cgroup --kill-child --mount-proc sh "$(dirname "$0")/inside.sh" "$@"
) &
sandbox=$!
status=0
wait "$sandbox" || status=$?
sandbox=
exit "$status"
