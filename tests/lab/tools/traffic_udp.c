// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * udp-send to=ADDRESS[,ADDRESS]... port= [spread=] [count=] [size=] [gso=]
 *	    [interval_us=] [first=] [dev=] [stamps=1]
 *	Sends datagrams numbered from first= on to each address in turn, from one
 *	socket, gso= at a time; without count=, until it is stopped. With
 *	stamps= it asks for send timestamps, and counts those that come in time.
 * udp-receive port= [join=GROUP[,GROUP]...] [spread=] [dev=]
 *	Keeps account of one sender's datagrams.
 */
#include "traffic.h"

#include <linux/net_tstamp.h>
#include <netinet/udp.h>
#include <poll.h>

#define MAX_DATAGRAM	65536
#define MAX_SEQUENCE	(1 << 24)
#define IDLE_MS		20
#define STAMP_WAIT_MS	2000

/* The size is in it so that a datagram cut short is corrupt. */
struct datagram {
	__u32 sequence;
	__u32 size;
	__u64 pattern[MAX_DATAGRAM / sizeof(__u64)];
};

#define HEADER	__builtin_offsetof(struct datagram, pattern)

struct account {
	__u32 received;		/* sound datagrams, each counted once */
	__u32 first;		/* the number of the first to arrive */
	__u32 next;		/* one more than the highest number */
	__u32 duplicates;
	__u32 reordered;
	__u32 corrupt;
	__u64 last_ms;
	__u64 max_gap_ms;
	__u64 resumed_ms;	/* when that gap ended */
};

static union address addresses[MAX_ADDRESSES];
static struct datagram datagram;

static __u64 pattern_start(void)
{
	return (__u64)datagram.sequence * MAX_DATAGRAM;
}

static int open_sender(int family, size_t size)
{
	struct ip_mreqn via = { .imr_ifindex = device_option() };
	int fd = open_socket(family, SOCK_DGRAM);

	set_option(fd, SOL_SOCKET, SO_BROADCAST, 1);
	if (number_option("gso", 1) > 1)
		set_option(fd, SOL_UDP, UDP_SEGMENT, size);
	if (number_option("stamps", 0))
		set_option(fd, SOL_SOCKET, SO_TIMESTAMPING,
			   SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE);
	/* With the stack's own loop off, a copy that comes back came through the driver. */
	if (family == AF_INET6) {
		set_option(fd, SOL_IPV6, IPV6_MULTICAST_LOOP, 0);
		set_option(fd, SOL_IPV6, IPV6_MULTICAST_IF, via.imr_ifindex);
	} else {
		set_option(fd, SOL_IP, IP_MULTICAST_LOOP, 0);
		if (setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &via, sizeof(via)))
			err(1, "multicast interface");
	}
	return fd;
}

static void build_burst(char *burst, __u32 sequence, size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++) {
		datagram.sequence = sequence + i;
		datagram.size = size;
		pattern_fill(datagram.pattern, size - HEADER, pattern_start());
		memcpy(burst + i * size, &datagram, size);
	}
}

/* A link that is down is no reason to stop. */
static bool send_burst(int fd, const char *burst, size_t len, union address *to)
{
	while (sendto(fd, burst, len, 0, &to->any, sizeof(*to)) < 0) {
		if (errno == EMSGSIZE || errno == EIO)
			err(1, "send");
		if (errno != EINTR)
			return false;
	}
	return true;
}

static __u64 count_stamps(int fd, __u64 wanted)
{
	struct pollfd pfd = { .fd = fd };
	__u64 stamps = 0;

	while (stamps < wanted && poll(&pfd, 1, STAMP_WAIT_MS) > 0 &&
	       recv(fd, NULL, 0, MSG_ERRQUEUE) >= 0)
		stamps++;
	return stamps;
}

void udp_send(void)
{
	__u64 count = number_option("count", MAX_SEQUENCE), first = number_option("first", 0);
	__u64 size = number_option("size", 64), gso = number_option("gso", 1);
	__u64 interval = number_option("interval_us", 0), sent = 0, errors = 0;
	int fd, peers = address_option("to", addresses);
	static char burst[MAX_DATAGRAM];

	if (!peers || size < HEADER || !gso || size * gso > MAX_DATAGRAM)
		errx(2, "to= is missing, or size= or gso= is out of range");
	fd = open_sender(addresses->any.sa_family, size);
	while (sent < count && !stopping) {
		size_t batch = count - sent < gso ? count - sent : gso;

		build_burst(burst, first + sent, batch, size);
		for (int i = 0; i < peers; i++)
			errors += !send_burst(fd, burst, batch * size, &addresses[i]);
		sent += batch;
		if (interval)
			usleep(interval);
	}
	printf("sent=%llu errors=%llu stamps=%llu\n", sent, errors,
	       count_stamps(fd, number_option("stamps", 0) ? sent * peers : 0));
}

/* A socket for each, because one may hold only a few memberships */
static void join(const union address *group)
{
	struct group_req request = { .gr_interface = device_option() };
	int family = group->any.sa_family;

	memcpy(&request.gr_group, group, sizeof(*group));
	if (setsockopt(open_socket(family, SOCK_DGRAM), family == AF_INET ? SOL_IP : SOL_IPV6,
		       MCAST_JOIN_GROUP, &request, sizeof(request)))
		err(1, "join");
}

static bool is_sound(size_t len)
{
	return len >= HEADER && len == datagram.size && datagram.sequence < MAX_SEQUENCE &&
	       pattern_holds(datagram.pattern, len - HEADER, pattern_start());
}

static void record_new(struct account *account)
{
	__u64 now = now_ms();

	if (!account->received++) {
		account->first = datagram.sequence;
	} else if (now - account->last_ms > account->max_gap_ms) {
		account->max_gap_ms = now - account->last_ms;
		account->resumed_ms = now;
	}
	account->last_ms = now;

	if (datagram.sequence < account->next)
		account->reordered++;
	else
		account->next = datagram.sequence + 1;
}

static void record(struct account *account, size_t len)
{
	static bool seen[MAX_SEQUENCE];

	if (!is_sound(len)) {
		account->corrupt++;
	} else if (seen[datagram.sequence]) {
		account->duplicates++;
	} else {
		seen[datagram.sequence] = true;
		record_new(account);
	}
}

static void report(const struct account *account)
{
	printf("received=%u first=%u next=%u ", account->received, account->first, account->next);
	printf("duplicates=%u reordered=%u corrupt=%u ", account->duplicates, account->reordered,
	       account->corrupt);
	printf("max_gap_ms=%llu resumed_ms=%llu\n", account->max_gap_ms, account->resumed_ms);
}

void udp_receive(void)
{
	struct pollfd pfd = { .fd = open_listener(SOCK_DGRAM), .events = POLLIN };
	int groups = address_option("join", addresses);
	struct account account = {};
	bool news = false;

	set_option(pfd.fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	/* An IPv6 socket otherwise ignores the IPv4 groups that other sockets have joined. */
	set_option(pfd.fd, SOL_IP, IP_MULTICAST_ALL, 1);
	for (int i = 0; i < groups; i++)
		join(&addresses[i]);
	report(&account);

	for (;;) {
		ssize_t len = recv(pfd.fd, &datagram, sizeof(datagram), MSG_DONTWAIT);

		if (len < 0 && errno != EAGAIN)
			err(1, "receive");
		if (len < 0 && stopping)
			break;
		if (len >= 0) {
			record(&account, len);
			news = true;
		} else {
			poll(&pfd, 1, news ? IDLE_MS : 1000);
		}
		if (news && report_due()) {
			report(&account);
			news = false;
		}
	}
	report(&account);
}
