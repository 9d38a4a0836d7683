// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Asks the SA to give a port a second GUID, as a hypervisor does for a guest.
 *
 * Usage: add_alias /dev/infiniband/umadN SM-LID PORT-LID GUID
 */
#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <linux/types.h>
#include <rdma/ib_user_mad.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLASS_SA		3
#define METHOD_SET		2
#define ATTR_GUID_INFO_RECORD	0x30
#define MASK_LID_BLOCK_GUID1	0x23
#define QKEY_GSI		0x80010000

struct guid_info_mad {
	__u8 base_version, class, class_version, method;
	__be16 status, reserved;
	__be64 transaction;
	__be16 attribute, reserved2;
	__be32 modifier;
	__u8 rmpp_key_and_offset[24];
	__be64 mask;
	__be16 lid;
	__u8 block, reserved3[5];
	__be64 guids[24];
};

int main(int argc, char **argv)
{
	struct ib_user_mad_reg_req agent = {
		.qpn = 1, .mgmt_class = CLASS_SA, .mgmt_class_version = 2,
	};
	struct {
		struct ib_user_mad_hdr to;
		struct guid_info_mad mad;
	} message = {
		.to = { .timeout_ms = 2000, .retries = 10 },
		.mad = { .base_version = 1, .class = CLASS_SA, .class_version = 2 },
	};
	int fd;

	if (argc != 5)
		errx(2, "usage: add_alias /dev/infiniband/umadN SM-LID PORT-LID GUID");
	fd = open(argv[1], O_RDWR);
	if (fd < 0 || ioctl(fd, IB_USER_MAD_ENABLE_PKEY) ||
	    ioctl(fd, IB_USER_MAD_REGISTER_AGENT, &agent))
		err(1, "%s", argv[1]);

	message.to.id = agent.id;
	message.to.qpn = htobe32(1);
	message.to.qkey = htobe32(QKEY_GSI);
	message.to.lid = htobe16(strtoul(argv[2], NULL, 0));
	message.mad.method = METHOD_SET;
	message.mad.attribute = htobe16(ATTR_GUID_INFO_RECORD);
	message.mad.mask = htobe64(MASK_LID_BLOCK_GUID1);
	message.mad.lid = htobe16(strtoul(argv[3], NULL, 0));
	message.mad.guids[1] = htobe64(strtoull(argv[4], NULL, 16));
	if (write(fd, &message, sizeof(message)) < 0 || read(fd, &message, sizeof(message)) < 0)
		err(1, "ask the SA");
	if (message.to.status || message.mad.status || !message.mad.guids[1])
		errx(1, "the SA did not grant it: error %u, status %#x", message.to.status,
		     be16toh(message.mad.status));
	return 0;
}
