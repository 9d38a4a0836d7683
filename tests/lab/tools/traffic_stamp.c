// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * stamp-send to=ADDRESS port= [dev=]
 * stamp-receive port= [dev=]
 *	Turn the device's hardware timestamps on, send or receive one datagram,
 *	and print its timestamp in microseconds.
 */
#include "traffic.h"

#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>
#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>

#define WAIT_MS	30000

static void ask_for_stamps(int fd)
{
	struct hwtstamp_config config = {
		.tx_type = HWTSTAMP_TX_ON,
		.rx_filter = HWTSTAMP_FILTER_ALL,
	};
	struct ifreq request = { .ifr_data = (void *)&config };

	if (!if_indextoname(device_option(), request.ifr_name) ||
	    ioctl(fd, SIOCSHWTSTAMP, &request))
		err(1, "hardware timestamps");
	set_option(fd, SOL_SOCKET, SO_TIMESTAMPING, SOF_TIMESTAMPING_TX_HARDWARE |
		   SOF_TIMESTAMPING_RX_HARDWARE | SOF_TIMESTAMPING_RAW_HARDWARE);
}

static void print_stamp(int fd, int flags)
{
	char control[256];
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	if (poll(&wanted, 1, WAIT_MS) != 1 || recvmsg(fd, &message, flags) < 0)
		errx(1, "nothing came");
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		struct scm_timestamping stamps;

		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_TIMESTAMPING)
			continue;
		memcpy(&stamps, CMSG_DATA(c), sizeof(stamps));
		printf("us=%lld\n", stamps.ts[2].tv_sec * 1000000LL + stamps.ts[2].tv_nsec / 1000);
		return;
	}
	errx(1, "it has no timestamp");
}

void stamp_send(void)
{
	static union address to[MAX_ADDRESSES];
	int fd;

	if (!address_option("to", to))
		errx(2, "to= is missing");
	fd = open_socket(to->any.sa_family, SOCK_DGRAM);
	ask_for_stamps(fd);
	if (sendto(fd, "", 1, 0, &to->any, sizeof(*to)) < 0)
		err(1, "send");
	print_stamp(fd, MSG_ERRQUEUE);
}

void stamp_receive(void)
{
	int fd = open_listener(SOCK_DGRAM);

	ask_for_stamps(fd);
	puts("us=0");
	print_stamp(fd, 0);
}
