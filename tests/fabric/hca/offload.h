/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Checksum offload and LSO, for TCP and UDP over IPv4 in IPoIB frames. None needs the lock. */
#ifndef IBF_OFFLOAD_H
#define IBF_OFFLOAD_H

#include <linux/if_ether.h>

#define IBF_IPOIB_HEADER 4

static inline bool ibf_frame_is_ipv4(const void *frame)
{
	return *(const __be16 *)frame == htons(ETH_P_IP);
}

bool ibf_checksum_insert(void *frame, u32 len);
bool ibf_checksum_verify(void *frame, u32 len);
bool ibf_lso_rewrite(void *frame, u32 header_len, u32 index, u32 offset, u32 len, bool last);

#endif
