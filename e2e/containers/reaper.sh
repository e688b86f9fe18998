#!/bin/sh
# Removes all that a run made once its input closes, which happens however the run ends, SIGKILL included.
# Each line of input lists the run's live process groups.
folder=$1 label=$2 engine=$3
shift 2

while read -r line; do groups=$line; done

# Politely at first: podman, if killed while it starts a container, loses track of that container.
for group in $groups; do kill -s TERM -- "-$group"; done
for group in $groups; do
  tries=50
  while [ $((tries -= 1)) -gt 0 ] && kill -s 0 -- "-$group"; do sleep 0.2; done
  kill -s KILL -- "-$group"
done

containers=$("$@" ps --all --quiet --filter "label=$label")
if [ "$engine" = docker ]; then
  [ -z "$containers" ] || "$@" rm --force --volumes $containers
  for image in $("$@" images --filter "label=$label" --format '{{.Repository}}:{{.Tag}}'); do "$@" rmi "$image"; done
else
  # The storage is this run's own. Forcing its images out also unmounts what an interrupted build left.
  "$@" rm --all --force --volumes --time 0
  # The monitor of an exec lingers for five minutes. Those of this run name its storage in their arguments.
  for process in $(grep -lF "$folder/storage/" /proc/[0-9]*/cmdline | cut -d/ -f3); do
    [ "$(cat "/proc/$process/comm")" != conmon ] || kill -s KILL "$process"
  done
  "$@" rmi --all --force
  if [ "$(id -u)" = 0 ]; then
    umount "$folder/storage/overlay"
  else
    # Rootless storage holds files and mounts that only podman's user namespace can remove.
    "$@" unshare sh -c 'umount "$1/overlay"; rm -rf "$1"' reaper "$folder/storage"
    # With no login session, podman holds that namespace open with a process for this run alone.
    kill -s KILL $(cat "$folder"/podman-run-*/libpod/tmp/pause.pid)
  fi
fi
rm -rf "$folder" || { sleep 1; rm -rf "$folder"; }
