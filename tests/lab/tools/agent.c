// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The host's hands in the guest: serves one request at a time on a virtio
 * serial port. lab/vm/agent.py is the other end.
 *
 * Usage: agent PORT [spin]
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <linux/types.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NSEC_PER_SEC	1000000000LL
#define MAX_DATA	(16 << 20)
#define MAX_ARGS	256
#define MAX_NODES	64
#define KMSG_RECORD	8192

enum op {
	OP_NOW, OP_SLEEP, OP_READ, OP_WRITE, OP_LIST, OP_KMSG, OP_SPAWN,
	OP_WAIT, OP_KILL, OP_NODE_ADD, OP_NODE_DEL, OP_COUNT
};

/* Followed by @len bytes: a path, a NUL, and whatever else the operation takes. */
struct request {
	__u32 op;
	__u32 node;
	__s64 arg[2];
	__u64 len;
};

/* Followed by @len bytes. A negative @result is an errno. */
struct reply {
	__s64 result;
	__u64 len;
};

/* A network namespace, and a mount namespace whose /sys shows its interfaces. */
struct node {
	int net;
	int mnt;
};

static struct node nodes[MAX_NODES];	/* 0 is the initial namespace */
static struct request req;
static struct reply rep;
static char in[MAX_DATA + 1], out[MAX_DATA];
static int port, kmsg, spin;
static sigset_t sigchld;

static __s64 now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * NSEC_PER_SEC + ts.tv_nsec;
}

static struct timespec to_timespec(__s64 ns)
{
	return (struct timespec){ ns / NSEC_PER_SEC, ns % NSEC_PER_SEC };
}

static __s64 or_errno(__s64 ret)
{
	return ret < 0 ? -errno : ret;
}

static char *after_path(void)
{
	return in + strlen(in) + 1;
}

/* The result is the time afterwards, which saves a polling host a request. */
static __s64 op_sleep(void)
{
	struct timespec ts = to_timespec(req.arg[0]);

	return or_errno(nanosleep(&ts, NULL)) ?: now();
}

static __s64 op_read(void)
{
	int fd = open(in, O_RDONLY);
	__s64 ret;

	if (fd < 0)
		return -errno;
	/* seq_file allocates as much as is asked for in some files: ask for little. */
	do {
		if (rep.len + 65536 > MAX_DATA)
			ret = -EFBIG;
		else
			ret = or_errno(read(fd, out + rep.len, 65536));
		if (ret > 0)
			rep.len += ret;
	} while (ret > 0);
	close(fd);
	return ret;
}

static __s64 op_write(void)
{
	int fd = open(in, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	__s64 ret;

	if (fd < 0)
		return -errno;
	ret = or_errno(write(fd, after_path(), in + req.len - after_path()));
	close(fd);
	return ret;
}

static __s64 op_list(void)
{
	DIR *dir = opendir(in);
	struct dirent *entry;

	if (!dir)
		return -errno;
	while ((entry = readdir(dir)) && rep.len + sizeof(*entry) < MAX_DATA)
		rep.len += sprintf(out + rep.len, "%s\n", entry->d_name);
	closedir(dir);
	return 0;
}

/* The records logged since the last call; the result is 1 if some were overwritten. */
static __s64 op_kmsg(void)
{
	int lost = 0;

	while (rep.len + KMSG_RECORD <= MAX_DATA) {
		ssize_t len = read(kmsg, out + rep.len, KMSG_RECORD);

		if (len >= 0)
			rep.len += len;
		else if (errno == EPIPE)
			lost = 1;
		else
			return errno == EAGAIN ? lost : -errno;
	}
	return lost;
}

/*
 * Runs a program as a process group, with its output in the file at the path.
 * Its arguments follow, with NULs between.
 */
static __s64 op_spawn(void)
{
	char *argv[MAX_ARGS + 1] = {};
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attr;
	sigset_t none;
	pid_t pid;
	int error, argc = 0;

	for (char *arg = after_path(); arg <= in + req.len; arg += strlen(arg) + 1) {
		if (argc == MAX_ARGS)
			return -E2BIG;
		argv[argc++] = arg;
	}
	sigemptyset(&none);
	posix_spawnattr_init(&attr);
	posix_spawnattr_setsigmask(&attr, &none);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&files, 1, in, O_WRONLY | O_CREAT | O_APPEND, 0644);
	posix_spawn_file_actions_adddup2(&files, 1, 2);
	error = posix_spawnp(&pid, argv[0], &files, &attr, argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attr);
	return error ? -error : pid;
}

/* waitpid(arg[0]) for at most arg[1] nanoseconds */
static __s64 op_wait(void)
{
	__s64 deadline = now() + req.arg[1];

	for (;;) {
		__s64 left = deadline - now();
		struct timespec ts = to_timespec(left);
		int status;
		pid_t pid = waitpid(req.arg[0], &status, WNOHANG);

		if (pid)
			return pid < 0 ? -errno : status;
		if (left <= 0)
			return -ETIMEDOUT;
		sigtimedwait(&sigchld, NULL, &ts);
	}
}

static __s64 op_kill(void)
{
	return or_errno(kill(req.arg[0], req.arg[1]));
}

static void node_hold(struct node *node)
{
	node->net = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	node->mnt = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	if (node->net < 0 || node->mnt < 0)
		err(1, "open namespaces");
}

static void node_enter(unsigned int index)
{
	if (index >= MAX_NODES || setns(nodes[index].net, CLONE_NEWNET) ||
	    setns(nodes[index].mnt, CLONE_NEWNS))
		err(1, "enter node %u", index);
}

/* Makes a node and returns its index. The path names it for "ip netns". */
static __s64 op_node_add(void)
{
	int index = 1;

	while (nodes[index].net)
		if (++index == MAX_NODES)
			return -ENOSPC;
	if (mknod(in, 0444, 0))
		return -errno;
	if (unshare(CLONE_NEWNET) || mount("/proc/self/ns/net", in, NULL, MS_BIND, NULL) ||
	    unshare(CLONE_NEWNS) || mount("sysfs", "/sys", "sysfs", 0, NULL) ||
	    mount("debugfs", "/sys/kernel/debug", "debugfs", 0, NULL))
		err(1, "create node %s", in);
	node_hold(&nodes[index]);
	node_enter(0);
	return index;
}

static __s64 op_node_del(void)
{
	struct node *node;

	if (req.arg[0] <= 0 || req.arg[0] >= MAX_NODES)
		return -EINVAL;
	node = &nodes[req.arg[0]];
	close(node->net);
	close(node->mnt);
	*node = (struct node){};
	return or_errno(umount2(in, MNT_DETACH) ?: unlink(in));
}

static __s64 (*const ops[OP_COUNT])(void) = {
	[OP_NOW]	= now,
	[OP_SLEEP]	= op_sleep,
	[OP_READ]	= op_read,
	[OP_WRITE]	= op_write,
	[OP_LIST]	= op_list,
	[OP_KMSG]	= op_kmsg,
	[OP_SPAWN]	= op_spawn,
	[OP_WAIT]	= op_wait,
	[OP_KILL]	= op_kill,
	[OP_NODE_ADD]	= op_node_add,
	[OP_NODE_DEL]	= op_node_del,
};

/*
 * Under icount an idle guest skips to its next timer, so minutes would pass
 * whenever the host stopped to think. Spinning keeps the clock at walking pace.
 */
static void port_wait(short events)
{
	struct pollfd pfd = { .fd = port, .events = events };

	if (spin)
		sched_yield();
	else
		poll(&pfd, 1, -1);
}

static void port_transfer(void *buf, size_t len, short direction)
{
	while (len) {
		ssize_t done = direction == POLLIN ? read(port, buf, len) : write(port, buf, len);

		if (done > 0) {
			buf += done;
			len -= done;
		} else if (!done || errno == EAGAIN) {
			/* A read gives 0 until the host's end is known to be open. */
			port_wait(direction);
		} else {
			err(1, "port");
		}
	}
}

static void serve(void)
{
	port_transfer(&req, sizeof(req), POLLIN);
	if (req.op >= OP_COUNT || req.len > MAX_DATA)
		errx(1, "bad request");
	port_transfer(in, req.len, POLLIN);
	in[req.len] = '\0';

	rep.len = 0;
	if (req.node)
		node_enter(req.node);
	rep.result = ops[req.op]();
	if (req.node)
		node_enter(0);

	port_transfer(&rep, sizeof(rep), POLLOUT);
	port_transfer(out, rep.len, POLLOUT);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: agent PORT [spin]");
	spin = argc > 2;
	port = open(argv[1], O_RDWR | O_NONBLOCK | O_CLOEXEC);
	kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (port < 0 || kmsg < 0)
		err(1, "open");
	node_hold(&nodes[0]);

	/* Adopting orphans lets the host wait until a whole process group has gone. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	sigemptyset(&sigchld);
	sigaddset(&sigchld, SIGCHLD);
	sigprocmask(SIG_BLOCK, &sigchld, NULL);

	/* The host takes this empty reply to mean that the guest is up. */
	port_transfer(&rep, sizeof(rep), POLLOUT);
	for (;;)
		serve();
}
