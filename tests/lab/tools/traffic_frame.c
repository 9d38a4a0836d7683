// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * frame-send data=HEX [type=] [to=HEX] [spread=] [interval_us=] [dev=]
 *	With to=, a 20-byte link address, the driver builds the header (SOCK_DGRAM),
 *	and spread= sends to that many consecutive addresses. Without, data=
 *	starts with the header (SOCK_RAW).
 * frame-receive type= [dev=]
 *	Prints every frame of that EtherType that comes in, header and all.
 */
#include "traffic.h"

#include <linux/if_infiniband.h>
#include <linux/if_packet.h>

#define MAX_FRAME	65536

/* sockaddr_ll has room for only eight bytes of address. */
union link_address {
	struct sockaddr any;
	struct sockaddr_ll ll;
	__u8 bytes[sizeof(struct sockaddr_ll) + INFINIBAND_ALEN];
};

static __u8 frame[MAX_FRAME];

static size_t parse_hex(const char *text, __u8 *bytes, size_t room)
{
	size_t len = strlen(text) / 2;

	if (len > room || strspn(text, "0123456789abcdef") != strlen(text))
		errx(2, "%s is too long or not hexadecimal", text);
	for (size_t i = 0; i < len; i++)
		if (sscanf(text + 2 * i, "%2hhx", &bytes[i]) != 1)
			errx(2, "%s is not hexadecimal", text);
	return len;
}

static union link_address local_address(void)
{
	union link_address address = { .bytes = {} };

	address.ll.sll_family = AF_PACKET;
	address.ll.sll_protocol = htons(number_option("type", 0x0800));
	address.ll.sll_ifindex = device_option();
	return address;
}

void frame_send(void)
{
	size_t len = parse_hex(text_option("data", NULL), frame, sizeof(frame));
	__u64 count = number_option("spread", 1), interval = number_option("interval_us", 0);
	union link_address to = local_address();
	__u8 *address = to.bytes + __builtin_offsetof(struct sockaddr_ll, sll_addr);
	__u64 errors = 0;
	int fd;

	to.ll.sll_halen = parse_hex(text_option("to", ""), address, INFINIBAND_ALEN);
	fd = open_socket(AF_PACKET, to.ll.sll_halen ? SOCK_DGRAM : SOCK_RAW);
	/* Frames that wait for a path must not block the rest. */
	set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER);
	for (__u64 i = 0; i < count; i++) {
		errors += sendto(fd, frame, len, 0, &to.any, sizeof(to)) < 0;
		increment(address, INFINIBAND_ALEN);
		if (interval)
			usleep(interval);
	}
	printf("sent=%llu errors=%llu\n", count, errors);
}

void frame_receive(void)
{
	union link_address address = local_address();
	int fd = open_socket(AF_PACKET, SOCK_RAW);

	if (bind(fd, &address.any, sizeof(address.ll)))
		err(1, "bind");
	puts("ready=1");
	while (!stopping) {
		socklen_t address_len = sizeof(address);
		ssize_t len = recvfrom(fd, frame, sizeof(frame), 0, &address.any, &address_len);

		if (len < 0 && errno == EINTR)
			continue;
		if (len < 0)
			err(1, "receive");
		printf("kind=%u data=", address.ll.sll_pkttype);
		for (ssize_t i = 0; i < len; i++)
			printf("%02x", frame[i]);
		putchar('\n');
	}
}
