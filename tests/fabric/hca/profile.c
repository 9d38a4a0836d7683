// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/profile.h"

#define CONNECTX_FLAGS	(IB_QP_CREATE_IPOIB_UD_LSO | IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK | \
			 IB_QP_CREATE_NETIF_QP)

static const struct ibf_profile profiles[] = {
	{
		.name = "tavor",
		.firmware = IBF_FIRMWARE(3, 5, 0),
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
		.forgets_qp_first = true,
	}, {
		.name = "arbel",
		.firmware = IBF_FIRMWARE(5, 3, 0),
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
		.forgets_qp_first = true,
	}, {
		.name = "mlx4",
		.firmware = IBF_FIRMWARE(2, 42, 5000),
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
		.create_flags = CONNECTX_FLAGS,
		.checksum = true,
		.moderation = true,
		.fast_registration = true,
	}, {
		.name = "mlx5",
		.driver_id = RDMA_DRIVER_MLX5,
		.firmware = IBF_FIRMWARE(16, 35, 4030),
		.speed = IB_SPEED_QDR,
		.mtu = IB_MTU_4096,
		.first_qpn = 0x88,
		.max_wr = 32768,
		.max_sge = 30,
		.max_ud_sge = 28,
		.max_lso_sge = 26,
		.max_srq_sge = 31,
		.max_groups = 8192,
		.max_group_qps = 240,
		.comp_vectors = 63,
		.create_flags = CONNECTX_FLAGS,
		.checksum = true,
		.moderation = true,
		.fast_registration = true,
		.counts_blocks = true,
	}, {
		.name = "rdmavt",
		.driver_id = RDMA_DRIVER_HFI1,
		.firmware = IBF_FIRMWARE(1, 27, 0),
		.speed = IB_SPEED_QDR,
		.mtu = IB_MTU_4096,
		.first_qpn = 2,
		.max_wr = 16383,
		.max_sge = 96,
		.max_ud_sge = 96,
		.max_srq_sge = 128,
		.max_groups = 16384,
		.max_group_qps = 16,
		.comp_vectors = 1,
		.fast_registration = true,
		.virtual_dma = true,
		.reports_missed_events = true,
		.software_queues = true,
	}, {
		.name = "generic",
		.firmware = IBF_FIRMWARE(1, 0, 0),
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
