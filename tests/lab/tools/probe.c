// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Finds out what passes between all nodes at once. lab/compare/probe.py drives it.
 *
 * Usage: probe FILE PORT SECONDS NODE...
 *
 * Each line of the file is a flow: SENDER RECEIVERS IFINDEX ADDRESS SIZE. The
 * sender is an index into the nodes, and the receivers are a mask of them. A
 * flow's datagram is repeated until they all have it or the time is up. Then a
 * line for each flow gives its path MTU, or 0 without a route, and for each node
 * the milliseconds until the first whole datagram came, or -1.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_NODES	8
#define MAX_FLOWS	512
#define MAX_DATAGRAM	65536
#define SOCKET_BUFFER	(64 << 20)
#define FIRST_GAP_MS	500
#define LAST_GAP_MS	6000

/* Its sockets, by whether they are for IPv6. Only those for routes are ever connected. */
struct node {
	int senders[2];
	int routes[2];
};

struct flow {
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} to;
	bool ipv6;
	struct node *sender;
	unsigned int missing;	/* the receivers that have yet to get it */
	int ifindex;
	int size;
	int arrival_ms[MAX_NODES];
};

static struct node nodes[MAX_NODES];
static struct pollfd receivers[MAX_NODES];
static struct flow flows[MAX_FLOWS];
static int node_count, flow_count, port;
/* It starts with the index of its flow. */
static unsigned int datagram[MAX_DATAGRAM / sizeof(unsigned int)];

/* Since the first call */
static int elapsed_ms(void)
{
	static long long start;
	struct timespec ts;
	long long now;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	now = ts.tv_sec * 1000LL + ts.tv_nsec / 1000000;
	start = start ?: now;
	return now - start;
}

static void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		err(1, "socket option %d at level %d", name, level);
}

static int open_socket(bool ipv6)
{
	int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);

	if (fd < 0)
		err(1, "socket");
	return fd;
}

static int open_sender(bool ipv6)
{
	int fd = open_socket(ipv6);

	/* What waits for a dead peer must not keep the other flows from being sent. */
	set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER);
	set_option(fd, SOL_SOCKET, SO_BROADCAST, 1);
	set_option(fd, ipv6 ? SOL_IPV6 : SOL_IP, ipv6 ? IPV6_MULTICAST_LOOP : IP_MULTICAST_LOOP, 0);
	return fd;
}

static int open_receiver(void)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	int fd = open_socket(true);

	set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	/* Other processes hold the memberships. */
	set_option(fd, SOL_IP, IP_MULTICAST_ALL, 1);
	if (bind(fd, (struct sockaddr *)&any, sizeof(any)))
		err(1, "bind");
	return fd;
}

/* A socket stays in the namespace where it was made. */
static void add_node(const char *path)
{
	if (setns(open(path, O_RDONLY), CLONE_NEWNET))
		err(1, "%s", path);
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		nodes[node_count].senders[ipv6] = open_sender(ipv6);
		nodes[node_count].routes[ipv6] = open_socket(ipv6);
	}
	receivers[node_count++] = (struct pollfd){ .fd = open_receiver(), .events = POLLIN };
}

static void set_destination(struct flow *flow, const char *text)
{
	flow->ipv6 = strchr(text, ':');
	flow->to.any.sa_family = flow->ipv6 ? AF_INET6 : AF_INET;
	flow->to.in.sin_port = htons(port);
	if (inet_pton(flow->to.any.sa_family, text,
		      flow->ipv6 ? (void *)&flow->to.in6.sin6_addr : &flow->to.in.sin_addr) != 1)
		errx(2, "%s is no IP address", text);
}

static void add_flow(const char *line)
{
	char address[INET6_ADDRSTRLEN];
	struct flow *flow = &flows[flow_count];
	unsigned int sender;

	if (flow_count++ == MAX_FLOWS ||
	    sscanf(line, "%u %u %d %45s %d", &sender, &flow->missing, &flow->ifindex, address,
		   &flow->size) != 5 || sender >= (unsigned int)node_count ||
	    flow->size < (int)sizeof(*datagram) || flow->size > MAX_DATAGRAM)
		errx(2, "bad flow, or one too many: %s", line);
	flow->sender = &nodes[sender];
	set_destination(flow, address);
	memset(flow->arrival_ms, -1, sizeof(flow->arrival_ms));
}

static void read_flows(const char *path)
{
	FILE *file = fopen(path, "r");
	char line[128];

	if (!file)
		err(1, "%s", path);
	while (fgets(line, sizeof(line), file))
		add_flow(line);
}

/* An error, such as that of an interface that is down, is just a datagram that does not arrive. */
static void send_one(const struct flow *flow)
{
	struct ip_mreqn via = { .imr_ifindex = flow->ifindex };
	int fd = flow->sender->senders[flow->ipv6];

	if (flow->ipv6)
		set_option(fd, SOL_IPV6, IPV6_MULTICAST_IF, flow->ifindex);
	else if (setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &via, sizeof(via)))
		err(1, "multicast interface");
	*datagram = flow - flows;
	sendto(fd, datagram, flow->size, 0, &flow->to.any, sizeof(flow->to));
}

/* Returns whether any flow is still missing somewhere. */
static bool send_missing(void)
{
	bool any = false;

	for (struct flow *flow = flows; flow < flows + flow_count; flow++) {
		if (flow->missing) {
			send_one(flow);
			any = true;
		}
	}
	return any;
}

static void receive_at(int node)
{
	unsigned int index;
	ssize_t len;

	while ((len = recv(receivers[node].fd, &index, sizeof(index), MSG_TRUNC)) >= 0) {
		if (len < (ssize_t)sizeof(index) || index >= (unsigned int)flow_count ||
		    len != flows[index].size || !(flows[index].missing & 1U << node))
			continue;
		flows[index].missing &= ~(1U << node);
		flows[index].arrival_ms[node] = elapsed_ms();
	}
}

static void receive_until(int deadline_ms)
{
	int left;

	while ((left = deadline_ms - elapsed_ms()) > 0 && poll(receivers, node_count, left) > 0)
		for (int node = 0; node < node_count; node++)
			if (receivers[node].revents)
				receive_at(node);
}

static int path_mtu(const struct flow *flow)
{
	static const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	int mtu = 0, fd = flow->sender->routes[flow->ipv6];
	socklen_t len = sizeof(mtu);

	/* Otherwise the socket keeps the source address of its last route. */
	if (connect(fd, &nowhere, sizeof(nowhere)))
		err(1, "disconnect");
	if (!connect(fd, &flow->to.any, sizeof(flow->to)) &&
	    getsockopt(fd, flow->ipv6 ? SOL_IPV6 : SOL_IP, flow->ipv6 ? IPV6_MTU : IP_MTU,
		       &mtu, &len))
		err(1, "path MTU");
	return mtu;
}

static void report(const struct flow *flow)
{
	printf("%d", path_mtu(flow));
	for (int node = 0; node < node_count; node++)
		printf(" %d", flow->arrival_ms[node]);
	putchar('\n');
}

int main(int argc, char **argv)
{
	int end_ms, due_ms = 0, gap_ms = FIRST_GAP_MS;

	if (argc < 5 || argc > 4 + MAX_NODES)
		errx(2, "usage: probe FILE PORT SECONDS NODE...");
	port = atoi(argv[2]);
	end_ms = atoi(argv[3]) * 1000;
	for (int i = 4; i < argc; i++)
		add_node(argv[i]);
	read_flows(argv[1]);

	elapsed_ms();
	while (due_ms < end_ms && send_missing()) {
		due_ms = due_ms + gap_ms < end_ms ? due_ms + gap_ms : end_ms;
		receive_until(due_ms);
		gap_ms = 3 * due_ms < LAST_GAP_MS ? 3 * due_ms : LAST_GAP_MS;
	}
	for (int i = 0; i < flow_count; i++)
		report(&flows[i]);
	return 0;
}
