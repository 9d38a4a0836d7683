// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Dumps what the kernel's "netdev" netlink family says about the queues of all interfaces.
 *
 * Usage: queues COMMAND [ATTRIBUTE VALUE]...
 *
 * Commands and attributes go by their numbers, since Debian 12's headers lack them. Each reply
 * is a line of ATTRIBUTE=VALUE words.
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <linux/genetlink.h>

static union {
	struct nlmsghdr header;
	char bytes[1 << 16];
} message;

static void begin(int family, int command, int flags)
{
	memset(&message, 0, sizeof(message));
	message.header.nlmsg_len = NLMSG_LENGTH(GENL_HDRLEN);
	message.header.nlmsg_type = family;
	message.header.nlmsg_flags = NLM_F_REQUEST | flags;
	((struct genlmsghdr *)NLMSG_DATA(&message.header))->cmd = command;
}

static void put(int type, const void *value, size_t len)
{
	struct nlattr attribute = { NLA_HDRLEN + len, type };
	char *end = message.bytes + message.header.nlmsg_len;

	memcpy(end, &attribute, sizeof(attribute));
	memcpy(end + NLA_HDRLEN, value, len);
	message.header.nlmsg_len += NLA_ALIGN(attribute.nla_len);
}

/* Passes each of a reply's attributes as a number, and then an attribute 0. */
static void parse(struct nlmsghdr *reply, void (*take)(int type, __u64 value))
{
	char *at = (char *)NLMSG_DATA(reply) + GENL_HDRLEN;
	struct nlattr *attribute;

	for (; at < (char *)reply + reply->nlmsg_len; at += NLA_ALIGN(attribute->nla_len)) {
		__u64 value = 0;

		attribute = (struct nlattr *)at;
		if (attribute->nla_len > NLA_HDRLEN + sizeof(value))
			continue;
		memcpy(&value, at + NLA_HDRLEN, attribute->nla_len - NLA_HDRLEN);
		take(attribute->nla_type, value);
	}
	take(0, 0);
}

/* Sends the message, which must be a dump or ask for an acknowledgment. */
static void ask(int fd, void (*take)(int type, __u64 value))
{
	if (send(fd, &message, message.header.nlmsg_len, 0) < 0)
		err(1, "send");
	for (;;) {
		ssize_t len = recv(fd, &message, sizeof(message), 0);
		struct nlmsghdr *reply = &message.header;

		if (len < 0)
			err(1, "receive");
		for (; NLMSG_OK(reply, len); reply = NLMSG_NEXT(reply, len)) {
			if (reply->nlmsg_type >= NLMSG_MIN_TYPE) {
				parse(reply, take);
				continue;
			}
			errno = -*(int *)NLMSG_DATA(reply);
			if (errno)
				err(1, "netlink");
			return;
		}
	}
}

static int family;

static void take_family(int type, __u64 value)
{
	if (type == CTRL_ATTR_FAMILY_ID)
		family = value;
}

static void print(int type, __u64 value)
{
	if (type)
		printf("%d=%llu ", type, value);
	else
		putchar('\n');
}

int main(int argc, char **argv)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);

	if (argc % 2)
		errx(2, "usage: queues COMMAND [ATTRIBUTE VALUE]...");
	begin(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	put(CTRL_ATTR_FAMILY_NAME, "netdev", sizeof("netdev"));
	ask(fd, take_family);

	begin(family, atoi(argv[1]), NLM_F_DUMP);
	for (int i = 2; i < argc; i += 2)
		put(atoi(argv[i]), &(__u32){ atoi(argv[i + 1]) }, sizeof(__u32));
	ask(fd, print);
	return 0;
}
