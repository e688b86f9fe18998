#!/bin/sh
# Process 1 of the sandbox: hides what a node writes to, then runs its arguments. All else ends when this does.
set -eu
[ $$ = 1 ] || { echo 'Only outside.sh may start this.' >&2; exit 1; }

# The root file system is read-only, but for the repository. A node writes to the folders that follow.
mount --no-mtab --bind "$PWD" "$PWD"
cd "$PWD"
mount --no-mtab -o remount,bind,ro /
for folder in /run /var/cache /var/lib /var/log /var/tmp /dev/shm; do mount --no-mtab -t tmpfs -o mode=755 sandbox "$folder"; done
# The repository may be under one of them.
mkdir -p "$PWD"
mount --no-canonicalize --bind . "$PWD"
cd "$PWD"
export TMPDIR=/var/tmp
chmod 1777 "$TMPDIR"

# Mounted afresh, each hierarchy starts at the sandbox's own cgroup.
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
  umount --lazy /sys/fs/cgroup
  mount -t cgroup2 sandbox /sys/fs/cgroup
  mkdir /sys/fs/cgroup/init
  echo 1 >/sys/fs/cgroup/init/cgroup.procs
  sed 's/[^ ][^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
else
  umount --lazy /sys/fs/cgroup
  mount -t tmpfs -o mode=755 sandbox /sys/fs/cgroup
  for controllers in $(cut -d: -f2 /proc/self/cgroup); do
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "$controllers" sandbox "/sys/fs/cgroup/${controllers#name=}"
  done
fi

# Only the network's settings belong to a namespace. The kubelet insists on six others, and gets files to write to.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  copy=$(mktemp)
  cat "/proc/sys/$setting" >"$copy"
  mount --bind "$copy" "/proc/sys/$setting"
done

# No name is asked of the machine's resolver. Its file may be a link into the /run that is now hidden.
resolver=$(readlink -m /etc/resolv.conf)
case $resolver in /run/*) mkdir -p "${resolver%/*}" && touch "$resolver" ;; esac
echo 'nameserver 127.0.0.1' >/run/resolv.conf
mount --bind /run/resolv.conf "$resolver"

# The kubelet's mounts must reach containers. unshare has already cut the ties to the machine's own.
mount --make-rshared /
ip link set lo up

# Not exec: a shell collects the orphans that container runtimes leave.
MESHHEALTH_SANDBOX=1 "$@"
exit $?
