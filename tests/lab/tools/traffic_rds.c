// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Checked exchanges over AF_RDS. The sender asks and the receiver answers.
 *
 * rds-receive at=ADDRESS port=
 * rds-send    at=ADDRESS to=ADDRESS port= [count=1] [size=] [by=message|read|write]
 *
 * The size= bytes of a round travel in the request and back in the answer, or
 * the receiver reads or writes them in the sender's memory.
 */
#include "traffic.h"

#include <linux/rds.h>

#define MAX_DATA	(512 << 10)

enum means { MESSAGE, READ, WRITE, MEANS };
enum verdict { PENDING, SOUND, CORRUPT, FAILED, VERDICTS };

static struct {
	__u32 means, verdict, round, size;
} header;
static __u64 data[MAX_DATA / sizeof(__u64)];

/* Everything that comes with a message, or in place of one */
struct envelope {
	union address from;
	rds_rdma_cookie_t cookie;
	bool notified;
	int status;
};

static int fd;
static unsigned int tally[VERDICTS];

static void report(void)
{
	printf("sound=%u corrupt=%u failed=%u\n", tally[SOUND], tally[CORRUPT], tally[FAILED]);
}

static union address one_address(const char *name)
{
	static union address addresses[MAX_ADDRESSES];

	if (address_option(name, addresses) != 1 || addresses[0].any.sa_family != AF_INET)
		errx(2, "%s= takes one IPv4 address", name);
	return addresses[0];
}

static void open_rds(bool any_port)
{
	union address at = one_address("at");

	if (any_port)
		at.in.sin_port = 0;
	fd = open_socket(AF_RDS, SOCK_SEQPACKET);
	set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER);
	set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	set_option(fd, SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB);
	if (bind(fd, &at.any, sizeof(at.in)))
		err(1, "bind");
}

/* Sends the header, and with it a control message unless @operand is NULL. */
static void post(union address *to, int type, const void *operand, size_t len)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct rds_rdma_args))];
	} control = { .header = { CMSG_LEN(len), SOL_RDS, type } };
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ data, header.means == MESSAGE ? header.size : 0 },
	};
	struct msghdr message = {
		.msg_name = to, .msg_namelen = sizeof(to->in),
		.msg_iov = parts, .msg_iovlen = 2,
	};

	if (operand) {
		memcpy(CMSG_DATA(&control.header), operand, len);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(len);
	}
	if (sendmsg(fd, &message, 0) < 0)
		err(1, "sendmsg");
}

/* Returns false when it is time to stop. */
static bool fetch(struct envelope *envelope)
{
	__u64 control[32];
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ data, sizeof(data) },
	};
	struct msghdr message = {
		.msg_name = &envelope->from, .msg_namelen = sizeof(envelope->from.in),
		.msg_iov = parts, .msg_iovlen = 2,
		.msg_control = control, .msg_controllen = sizeof(control),
	};

	envelope->notified = false;
	if (stopping || recvmsg(fd, &message, 0) < 0) {
		if (!stopping)
			err(1, "recvmsg");
		return false;
	}
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		if (c->cmsg_type == RDS_CMSG_RDMA_DEST) {
			envelope->cookie = *(rds_rdma_cookie_t *)CMSG_DATA(c);
		} else if (c->cmsg_type == RDS_CMSG_RDMA_STATUS) {
			envelope->notified = true;
			envelope->status = ((struct rds_rdma_notify *)CMSG_DATA(c))->status;
		}
	}
	return true;
}

static enum verdict judge(void)
{
	return pattern_holds(data, header.size, header.round) ? SOUND : CORRUPT;
}

/* Gives the data of a round to the end that it starts from, and none to the other. */
static void prepare(bool is_source)
{
	if (header.size > MAX_DATA)
		errx(2, "at most %d bytes", MAX_DATA);
	if (is_source)
		pattern_fill(data, header.size, header.round);
	else
		memset(data, 0, header.size);
}

static enum verdict transfer(struct envelope *request)
{
	struct rds_iovec local = { (unsigned long)data, header.size };
	struct rds_rdma_args operation = {
		.cookie = request->cookie,
		.remote_vec.bytes = header.size,
		.local_vec_addr = (unsigned long)&local,
		.nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_FENCE |
			 (header.means == WRITE ? RDS_RDMA_READWRITE : 0),
	};
	struct envelope outcome;

	prepare(header.means == WRITE);
	post(&request->from, RDS_CMSG_RDMA_ARGS, &operation, sizeof(operation));
	if (!fetch(&outcome))
		return FAILED;
	if (!outcome.notified)
		errx(1, "one sender at a time");
	return outcome.status == RDS_RDMA_SUCCESS ? judge() : FAILED;
}

void rds_receive(void)
{
	struct envelope request;

	open_rds(false);
	report();
	while (fetch(&request)) {
		header.verdict = header.means == MESSAGE ? judge() : transfer(&request);
		tally[header.verdict]++;
		report();
		post(&request.from, 0, NULL, 0);
	}
}

static enum verdict ask(union address *to, enum means means, __u32 round, __u32 size)
{
	struct rds_free_mr_args release = { .flags = RDS_RDMA_INVALIDATE };
	struct rds_get_mr_args region = {
		.vec = { (unsigned long)data, size },
		.cookie_addr = (unsigned long)&release.cookie,
		.flags = RDS_RDMA_INVALIDATE | RDS_RDMA_READWRITE,
	};
	struct envelope answer;

	header.means = means;
	header.verdict = PENDING;
	header.round = round;
	header.size = size;
	prepare(means != WRITE);
	post(to, RDS_CMSG_RDMA_MAP, means == MESSAGE ? NULL : &region, sizeof(region));
	if (means == MESSAGE)
		prepare(false);
	/* The message that accompanies a transfer has no verdict yet. */
	while (header.verdict == PENDING)
		if (!fetch(&answer))
			header.verdict = FAILED;
	if (means != MESSAGE && setsockopt(fd, SOL_RDS, RDS_FREE_MR, &release, sizeof(release)))
		err(1, "free the region");
	return header.verdict == SOUND ? judge() : header.verdict;
}

static enum means means_option(void)
{
	static const char * const names[MEANS] = { "message", "read", "write" };

	for (enum means means = 0; means < MEANS; means++)
		if (!strcmp(text_option("by", names[MESSAGE]), names[means]))
			return means;
	errx(2, "by= is message, read or write");
}

void rds_send(void)
{
	union address to = one_address("to");

	open_rds(true);
	/* Memory can be registered only once there is a connection. */
	if (ask(&to, MESSAGE, 0, 0) != SOUND)
		errx(1, "no connection");
	for (__u32 round = 0; round < number_option("count", 1) && !stopping; round++)
		tally[ask(&to, means_option(), round, number_option("size", 1000))]++;
	report();
}
