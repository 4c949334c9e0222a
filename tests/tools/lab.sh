# shellcheck shell=bash
# What the labs of real schedulers share. The script that sources this sets $dir, the lab's folder, and $LAB, where
# that folder is mounted inside the lab.
#
# A lab has its own network, mount, host-name, IPC and cgroup namespaces. Its cgroups are fresh children of the
# caller's, shown inside as /sys/fs/cgroup, so what a scheduler takes for the root cgroup is still beneath the caller.
# shellcheck disable=SC2154 # $dir and $LAB
export PATH=$PATH:/usr/sbin:/sbin
readonly CG=/sys/fs/cgroup
self=$(realpath "$0")
tool=${self##*/}

die() { echo "$tool: $*" >&2; exit 1; }

# retry SECONDS COMMAND...: poll until COMMAND succeeds.
retry() {
	local end=$((SECONDS + $1))
	until "${@:2}" >/dev/null 2>&1; do
		((SECONDS < end)) || return 1
		sleep 0.1
	done
}

# await COMMAND...: the same, but fails as soon as the last process started has died.
await() { retry 600 settled "$@" && "$@" >/dev/null; }
settled() { "$@" || ! kill -0 $!; }

lab_cgroups() { grep -sE "^$CG/.*/($tool\.[[:alnum:]]+|(apu|cpu)01_slurmstepd\.scope)\$" "$dir/run/cgroups" || :; }

# Nothing but the lab's daemons and their descendants is ever put in its cgroups.
lab_pids() { lab_cgroups | xargs -rI% find % -name cgroup.procs -exec cat {} + 2>/dev/null | sort -u || :; }

# daemon_pid NAME: fails unless the recorded pid is still one of the lab's.
daemon_pid() { [[ -s $dir/run/$1.pid ]] && grep -Fxf "$dir/run/$1.pid" <<<"$(lab_pids)"; }
start() { "${@:2}" >>"$LAB/log/$1.log" 2>&1 & echo $! >"$LAB/run/$1.pid"; }
gone() { ! daemon_pid "$1"; }

# The users alice and bob, and the hosts head, login, apu01 and cpu01.
make_folder() {
	local name
	mkdir -p "$dir"
	[[ -e $dir/run/cgroup || -z $(ls -A "$dir") ]] || die "$dir is neither empty nor a lab"
	[[ ! -e $dir/run/cgroups ]] || die "$dir is up, or was not taken down"
	umask 022
	mkdir -p "$dir"/{etc,run/cgroup,log,home/{alice,bob}}
	chmod 755 "$dir"
	chown 61001:61001 "$dir/home/alice"
	chown 61002:61002 "$dir/home/bob"
	for name in passwd group; do grep -Ev '^(alice|bob):' "/etc/$name" >"$dir/etc/$name"; done
	printf '%s\n' "alice:x:61001:61001::$LAB/home/alice:/bin/bash" "bob:x:61002:61002::$LAB/home/bob:/bin/bash" \
		>>"$dir/etc/passwd"
	printf '%s\n' alice:x:61001: bob:x:61002: >>"$dir/etc/group"
	printf '127.0.0.1 %s\n' localhost head login apu01 cpu01 >"$dir/etc/hosts"
}

# Makes one child beneath each of the caller's cgroups, and lists them for take_down.
make_cgroups() {
	local name=$tool.$$x$RANDOM controllers path mnt
	while IFS=: read -r _ controllers path; do
		mnt=$CG/${controllers#name=}
		[[ $controllers ]] || mnt=$CG/unified
		[[ -e $mnt$path/cgroup.procs ]] || continue
		path=$mnt${path%/}
		mkdir "$path/$name"
		echo "$path/$name" >>"$dir/run/cgroups"
		if [[ $controllers == cpuset ]]; then
			cat "$path/cpuset.effective_cpus" >"$path/$name/cpuset.cpus"
			cat "$path/cpuset.effective_mems" >"$path/$name/cpuset.mems"
		fi
	done </proc/self/cgroup
}

# launch VARIABLE=VALUE...: runs "$self _boot $dir" in the lab's cgroups and new namespaces, with only those variables,
# and waits until it has made run/ready.
launch() {
	local c own_root=(--cgroup)
	[[ ! -e $CG/cgroup.controllers ]] || own_root=()
	(
		for c in $(lab_cgroups | grep -F "/$tool."); do echo $BASHPID >"$c/cgroup.procs"; done
		echo $BASHPID >"$dir/run/head.pid"
		exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin ${TZ:+"TZ=$TZ"} "$@" setsid \
			unshare "${own_root[@]}" --mount --net --uts --ipc "$self" _boot "$dir"
	) </dev/null >"$dir/log/boot.log" 2>&1 &
	await test -e "$dir/run/ready"
}

show_own_cgroups() {
	local new=$dir/run/cgroup c name
	mount -t tmpfs -o mode=755 tmpfs "$new"
	for c in $(lab_cgroups); do
		name=${c#"$CG"/} && name=${name%%/*}
		mount --bind -o X-mount.mkdir "$c" "$new/$name"
	done
	find $CG -maxdepth 1 -type l -exec cp -Pt "$new" {} +
	umount -l $CG
	mount --move "$new" $CG
}

# The first step of _boot: the lab's view of the cgroups, its users and hosts, its folder, and loopback.
furnish() {
	local name
	[[ $(cat "$dir/run/head.pid") == "$$" ]] || die "_boot is internal"
	[[ -e $CG/cgroup.controllers ]] || show_own_cgroups
	for name in passwd group hosts; do mount --bind "$dir/etc/$name" "/etc/$name"; done
	mount --bind "$dir" "$LAB"
	mount -t tmpfs tmpfs /dev/shm
	cd "$LAB" || exit
	echo head >/proc/sys/kernel/hostname
	ip link set lo up
	ip address add 127.0.0.2/8 dev lo # getaddrinfo(AI_ADDRCONFIG) wants more than 127.0.0.1
}

# Lets the host NAME install and configure software: its writes go to DIR/system/NAME, and it sees neither this
# machine's services nor its databases.
overlay_system() {
	local system=$LAB/system/$1 d
	mkdir -p "$system"/{etc,usr,var/spool}/{upper,work}
	cp "$LAB"/etc/{passwd,group,hosts} "$system/etc/upper"
	for d in etc usr var/spool; do
		mount -t overlay -o "lowerdir=/$d,upperdir=$system/$d/upper,workdir=$system/$d/work" overlay "/$d"
	done
	for d in /run /var/log /{etc,var/lib}/postgresql /etc/jobtally; do
		[[ ! -d $d ]] || mount -t tmpfs -o mode=755 tmpfs "$d"
	done
	mkdir /run/munge
	ln -s "$LAB/run/munge/socket" /run/munge/munge.socket.2
	touch "/run/$tool-own-system"
}

# enter HOST USER COMMAND...: the command joins the lab's namespaces, but stays in the caller's cgroups. With no USER,
# it is root's.
enter() {
	local pid as=(env -C "$PWD") own_pids=()
	pid=$(daemon_pid "$1") || die "$1 is not up in $dir"
	[[ /proc/$pid/ns/pid_for_children -ef /proc/$$/ns/pid ]] || own_pids=("--pid=/proc/$pid/ns/pid_for_children")
	[[ -z $2 ]] || as=(setpriv --reuid "$2" --regid "$2" --init-groups --reset-env env -C "$LAB/home/$2")
	exec nsenter --target "$pid" --cgroup --mount --net --uts --ipc "${own_pids[@]}" "${as[@]}" "${@:3}"
}

# Succeeds once the lab's processes and cgroups are all gone.
sweep() {
	local c left=0
	lab_pids | xargs -r kill -KILL || :
	for c in $(lab_cgroups); do
		[[ -d $c ]] || continue
		find "$c" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} ';'
		find "$c" -depth -type d -delete || left=1
	done
	return $left
}

# take_down DAEMON...: asks each to stop, in that order, and then ends all that is left.
take_down() {
	local name pid
	for name; do
		if pid=$(daemon_pid "$name") && kill "$pid"; then retry 15 gone "$name" || :; fi
	done
	retry 15 sweep || die "could not remove the cgroups listed in $dir/run/cgroups"
	rm -f "$dir"/run/{*.pid,*ready,cgroups}
}
