// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Overwrites the first block of a local port's P_Key table, as a subnet manager
 * does. It can make tables that OpenSM never writes, such as an empty one.
 *
 * Usage: set_pkeys /dev/infiniband/umadN [PKEY]...
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <rdma/ib_user_mad.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLASS_DIRECTED_ROUTE	0x81
#define METHOD_SET		0x02
#define ATTR_PKEY_TABLE		0x0016
#define PERMISSIVE_LID		0xffff
#define STATUS_DIRECTION	0x8000
#define BLOCK_PKEYS		32
#define TIMEOUT_MS		10000

/* With no hops, it goes to the port that sends it. */
struct smp {
	__u8 base_version, mgmt_class, class_version, method;
	__be16 status, hops;
	__be64 tid;
	__be16 attribute, reserved;
	__be32 modifier;
	__be64 mkey;
	__be16 slid, dlid;
	__u8 reserved2[28];
	__be16 pkeys[BLOCK_PKEYS];
	__u8 paths[128];
};

static struct {
	struct ib_user_mad_hdr header;
	struct smp smp;
} mad;

static int open_agent(const char *device)
{
	struct ib_user_mad_reg_req agent = {
		.mgmt_class = CLASS_DIRECTED_ROUTE,
		.mgmt_class_version = 1,
	};
	int fd = open(device, O_RDWR);

	if (fd < 0 || ioctl(fd, IB_USER_MAD_ENABLE_PKEY) ||
	    ioctl(fd, IB_USER_MAD_REGISTER_AGENT, &agent))
		err(1, "%s", device);
	mad.header.id = agent.id;
	return fd;
}

int main(int argc, char **argv)
{
	int fd;

	if (argc < 2 || argc > 2 + BLOCK_PKEYS)
		errx(2, "usage: set_pkeys /dev/infiniband/umadN [PKEY]...");
	fd = open_agent(argv[1]);
	mad.header.lid = PERMISSIVE_LID;
	mad.header.timeout_ms = TIMEOUT_MS;
	mad.smp = (struct smp){
		.base_version = 1,
		.mgmt_class = CLASS_DIRECTED_ROUTE,
		.class_version = 1,
		.method = METHOD_SET,
		.attribute = htons(ATTR_PKEY_TABLE),
		.slid = PERMISSIVE_LID,
		.dlid = PERMISSIVE_LID,
	};
	for (int i = 2; i < argc; i++)
		mad.smp.pkeys[i - 2] = htons(strtoul(argv[i], NULL, 0));

	if (write(fd, &mad, sizeof(mad)) < 0 || read(fd, &mad, sizeof(mad)) < 0)
		err(1, "%s", argv[1]);
	if (mad.header.status || ntohs(mad.smp.status) & ~STATUS_DIRECTION)
		errx(1, "the port refused or did not answer");
	return 0;
}
