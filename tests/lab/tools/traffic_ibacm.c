// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * path-receive dlid= slid=
 *	Stands in for ibacm, whose real program needs user verbs: takes the
 *	kernel's path queries, and answers each from a cache that has these LIDs.
 */
#include "traffic.h"

#include <linux/netlink.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_netlink.h>

/* The words of a PathRecord, as on the wire */
enum { DGID = 2, SGID = 6, LIDS = 10, PKEY = 12, MTU_AND_RATE = 13 };

#define REVERSIBLE	0x00800000
#define USUAL_MTU_RATE	0x8483	/* exactly 2048 bytes and 10 Gb/s */

struct answer {
	struct nlmsghdr header;
	struct nlattr attr;
	struct ib_path_rec_data path;
};

static void copy_gids(const struct nlmsghdr *request, __u32 *record)
{
	const char *at = (char *)NLMSG_DATA(request) +
			 NLMSG_ALIGN(sizeof(struct rdma_ls_resolve_header));

	while (at < (const char *)request + request->nlmsg_len) {
		const struct nlattr *attr = (const void *)at;
		int type = attr->nla_type & RDMA_NLA_TYPE_MASK;

		if (type == LS_NLA_TYPE_DGID || type == LS_NLA_TYPE_SGID)
			memcpy(&record[type == LS_NLA_TYPE_DGID ? DGID : SGID], attr + 1, 16);
		at += NLA_ALIGN(attr->nla_len);
	}
}

static void answer_query(int fd, const struct nlmsghdr *request)
{
	struct answer answer = {
		.header = { sizeof(answer), request->nlmsg_type, 0, request->nlmsg_seq, 0 },
		.attr = { sizeof(answer.attr) + sizeof(answer.path), LS_NLA_TYPE_PATH_RECORD },
		.path.flags = IB_PATH_PRIMARY | IB_PATH_GMP | IB_PATH_BIDIRECTIONAL,
	};
	__u32 *record = answer.path.path_rec;

	copy_gids(request, record);
	record[LIDS] = htonl(number_option("dlid", 0) << 16 | number_option("slid", 0));
	record[PKEY] = htonl(REVERSIBLE | 0xffff);
	record[MTU_AND_RATE] = htonl(USUAL_MTU_RATE);
	if (send(fd, &answer, sizeof(answer), 0) < 0)
		err(1, "answer");
}

void path_receive(void)
{
	struct sockaddr_nl group = { AF_NETLINK, .nl_groups = 1 << (RDMA_NL_GROUP_LS - 1) };
	int answered = 0, fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	struct nlmsghdr request[64];

	if (fd < 0 || bind(fd, (struct sockaddr *)&group, sizeof(group)))
		err(1, "netlink");
	while (!stopping) {
		printf("answered=%d\n", answered);
		if (recv(fd, request, sizeof(request), 0) > 0 &&
		    request->nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE)) {
			answer_query(fd, request);
			answered++;
		}
	}
}
