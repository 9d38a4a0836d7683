// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "profile.h"

#define FIRMWARE(major, minor, patch) ((u64)(major) << 32 | (minor) << 16 | (patch))

static const struct ibf_profile profiles[] = {
	{
		.name = "tavor",
		.firmware = FIRMWARE(3, 5, 0),
		.speed = IB_SPEED_SDR,
		.mtu = IB_MTU_2048,
		.first_qpn = 0x404,
		.max_wr = 65535,
		.max_sge = 59,
		.max_ud_sge = 59,
		.max_srq_sge = 31,
		.max_groups = 8192,
		.max_group_qps = 56,
		.comp_vectors = 1,
		.late_ah = true,
		.flushes_after_rts = true,
		.noisy_pkeys = true,
	}, {
		.name = "arbel",
		.firmware = FIRMWARE(5, 3, 0),
		.speed = IB_SPEED_DDR,
		.mtu = IB_MTU_2048,
		.first_qpn = 0x404,
		.max_wr = 16384,
		.max_sge = 27,
		.max_ud_sge = 27,
		.max_srq_sge = 27,
		.max_groups = 8192,
		.max_group_qps = 56,
		.comp_vectors = 1,
		.checksum = true,
		.noisy_pkeys = true,
	}, {
		.name = "mlx4",
		.firmware = FIRMWARE(2, 42, 5000),
		.speed = IB_SPEED_QDR,
		.mtu = IB_MTU_4096,
		.first_qpn = 0x208,
		.max_wr = 16351,
		.max_sge = 32,
		.max_ud_sge = 28,
		.max_lso_sge = 20,
		.max_srq_sge = 31,
		.max_groups = 8192,
		.max_group_qps = 248,
		.comp_vectors = 4,
		.create_flags = IB_QP_CREATE_IPOIB_UD_LSO | IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK,
		.checksum = true,
		.moderation = true,
		.fast_registration = true,
	}, {
		.name = "generic",
		.firmware = FIRMWARE(1, 0, 0),
		.speed = IB_SPEED_QDR,
		.mtu = IB_MTU_4096,
		/* Three different bytes, to show up a QPN that was cut short or swapped. */
		.first_qpn = 0xa1b2c3,
		.max_wr = 32768,
		.max_sge = 32,
		.max_ud_sge = 32,
		.max_srq_sge = 32,
		.max_groups = 8192,
		.max_group_qps = 56,
		.comp_vectors = 2,
		.fast_registration = true,
		.virtual_dma = true,
		.reports_missed_events = true,
	},
};

const struct ibf_profile *ibf_profile_find(const char *name)
{
	for (int i = 0; i < ARRAY_SIZE(profiles); i++)
		if (!strcmp(profiles[i].name, name))
			return &profiles[i];
	return NULL;
}
