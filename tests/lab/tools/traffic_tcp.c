// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * tcp-send to=ADDRESS port= [bytes=]	without bytes=, sends until it is stopped
 * tcp-receive port=			checks one connection, to its end
 */
#include "traffic.h"

#define BLOCK	65536

static __u64 block[BLOCK / sizeof(__u64)];

static void send_block(int fd, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t sent = write(fd, (char *)block + done, len - done);

		if (sent >= 0)
			done += sent;
		else if (errno != EINTR)
			err(1, "send");
	}
}

void tcp_send(void)
{
	static union address to[MAX_ADDRESSES];
	__u64 bytes = number_option("bytes", ~0ULL), sent = 0;
	int fd;

	if (address_option("to", to) != 1)
		errx(2, "to= takes one address");
	fd = open_socket(to->any.sa_family, SOCK_STREAM);
	if (connect(fd, &to->any, sizeof(*to)))
		err(1, "connect");
	while (sent < bytes && !stopping) {
		size_t len = bytes - sent < BLOCK ? bytes - sent : BLOCK;

		pattern_fill(block, len, sent / sizeof(*block));
		send_block(fd, len);
		sent += len;
	}
	printf("sent=%llu\n", sent);
}

/* Returns less than a block only at the end of the stream. */
static size_t receive_block(int fd)
{
	size_t len = 0;
	ssize_t got;

	do {
		got = read(fd, (char *)block + len, BLOCK - len);
		if (got < 0)
			err(1, "receive");
		len += got;
	} while (got && len < BLOCK);
	return len;
}

void tcp_receive(void)
{
	int fd, listener = open_listener(SOCK_STREAM);
	__u64 received = 0, corrupt = 0;
	size_t len;

	if (listen(listener, 1))
		err(1, "listen");
	puts("received=0 corrupt=0");
	fd = accept(listener, NULL, NULL);
	if (fd < 0)
		err(1, "accept");
	do {
		len = receive_block(fd);
		corrupt += !pattern_holds(block, len, received / sizeof(*block));
		received += len;
		if (len < BLOCK || report_due())
			printf("received=%llu corrupt=%llu\n", received, corrupt);
	} while (len == BLOCK);
}
