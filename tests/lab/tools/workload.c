// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The benchmarks' traffic. It does nothing with the data, and executes the
 * marks between which bench/count.c counts. Any loss makes it fail.
 *
 * Usage: workload tcp|udp|bursts|echo NETNS ADDRESS COUNT [SPREAD]
 *        workload start|stop
 *
 * A child receives in NETNS. COUNT is in KiB for tcp, and otherwise in datagrams,
 * which go in turn to SPREAD consecutive IPv4 addresses.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT		5201
#define DATAGRAM	64
#define BURST		32
#define CHUNK		(128 << 10)

/* A NOP with a displacement that no compiler would choose */
#define MARK(n)	({ asm volatile(".byte 0x0f, 0x1f, 0x84, 0x00, " #n ", 0x00, 0x0b, 0x1b"); })

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct workload {
	const char *name;
	int type;
	void (*send)(int fd);
	void (*receive)(int fd);
};

static union address to;
static long count, spread = 1;
static char buffer[CHUNK];

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void set_option(int fd, int level, int name, int value)
{
	must(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

static void tcp_send(int fd)
{
	struct tcp_info info;
	socklen_t len = sizeof(info);

	must(connect(fd, &to.any, sizeof(to)), "connect");
	for (long left = count << 10; left;)
		left -= must(write(fd, buffer, left < CHUNK ? left : CHUNK), "write");
	/* The receiver closes when it has everything. */
	must(read(fd, buffer, 1), "read");
	must(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len), "getsockopt");
	if (info.tcpi_total_retrans)
		errx(1, "%u segments were sent again", info.tcpi_total_retrans);
}

static void tcp_receive(int listener)
{
	int fd = must(accept(listener, NULL, NULL), "accept");

	for (long left = count << 10; left;)
		left -= must(read(fd, buffer, CHUNK) ?: -1, "read");
	close(fd);
}

static void udp_send(int fd)
{
	union address next = to;

	for (long i = 0; i < count; i++) {
		if (spread > 1)
			next.v4.sin_addr.s_addr = htonl(ntohl(to.v4.sin_addr.s_addr) + i % spread);
		must(sendto(fd, buffer, DATAGRAM, 0, &next.any, sizeof(next)), "sendto");
	}
}

static void bursts_send(int fd)
{
	set_option(fd, IPPROTO_UDP, UDP_SEGMENT, DATAGRAM);
	for (long i = 0; i < count; i += BURST)
		must(sendto(fd, buffer, BURST * DATAGRAM, 0, &to.any, sizeof(to)), "sendto");
}

static void receive_one(int fd, union address *from)
{
	socklen_t len = sizeof(*from);

	if (recvfrom(fd, buffer, CHUNK, 0, &from->any, &len) != DATAGRAM)
		errx(1, "a datagram was lost");
}

static void udp_receive(int fd)
{
	union address from;

	for (long i = 0; i < count; i++)
		receive_one(fd, &from);
}

static void echo_send(int fd)
{
	union address from;

	for (long i = 0; i < count; i++) {
		must(sendto(fd, buffer, DATAGRAM, 0, &to.any, sizeof(to)), "sendto");
		receive_one(fd, &from);
	}
}

static void echo_receive(int fd)
{
	union address from;

	for (long i = 0; i < count; i++) {
		receive_one(fd, &from);
		must(sendto(fd, buffer, DATAGRAM, 0, &from.any, sizeof(from)), "sendto");
	}
}

static const struct workload workloads[] = {
	{ "tcp", SOCK_STREAM, tcp_send, tcp_receive },
	{ "udp", SOCK_DGRAM, udp_send, udp_receive },
	{ "bursts", SOCK_DGRAM, bursts_send, udp_receive },
	{ "echo", SOCK_DGRAM, echo_send, echo_receive },
	{}
};

static int open_socket(int type)
{
	int fd = must(socket(to.any.sa_family, type, 0), "socket");
	struct timeval patience = { .tv_sec = 10 };

	must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), "setsockopt");
	return fd;
}

static int open_receiver(int type, const char *netns)
{
	union address any = { .v6 = { .sin6_family = to.any.sa_family, .sin6_port = htons(PORT) } };
	int fd;

	must(setns(must(open(netns, O_RDONLY), netns), CLONE_NEWNET), "setns");
	fd = open_socket(type);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	must(bind(fd, &any.any, sizeof(any)), "bind");
	if (type == SOCK_STREAM)
		must(listen(fd, 1), "listen");
	else	/* enough for the sender's whole time slice */
		set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20);
	return fd;
}

static bool succeeds(pid_t child)
{
	int status;

	must(waitpid(child, &status, 0), "waitpid");
	return !status;
}

static bool run(const struct workload *workload, const char *netns)
{
	int sender = open_socket(workload->type);
	int receiver = open_receiver(workload->type, netns);
	pid_t child;
	bool ok;

	/* The two ends would otherwise swap places at every packet, which two hosts do not. */
	must(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){}), "sched_setscheduler");
	child = must(fork(), "fork");
	if (!child) {
		workload->receive(receiver);
		_exit(0);
	}
	MARK(1);
	workload->send(sender);
	ok = succeeds(child);
	MARK(2);
	return ok;
}

static void parse_address(const char *text)
{
	to.v6.sin6_port = htons(PORT);
	if (inet_pton(AF_INET, text, &to.v4.sin_addr) == 1)
		to.any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &to.v6.sin6_addr) == 1)
		to.any.sa_family = AF_INET6;
	else
		errx(2, "%s is no address", text);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "start")) {
		MARK(1);
		return 0;
	}
	if (argc == 2 && !strcmp(argv[1], "stop")) {
		MARK(2);
		return 0;
	}
	for (const struct workload *workload = workloads; argc > 4 && workload->name; workload++) {
		if (strcmp(argv[1], workload->name))
			continue;
		parse_address(argv[3]);
		count = atol(argv[4]);
		spread = argc > 5 ? atol(argv[5]) : 1;
		return !run(workload, argv[2]);
	}
	errx(2, "usage: workload tcp|udp|bursts|echo NETNS ADDRESS COUNT [SPREAD]");
}
