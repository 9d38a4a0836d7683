/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* ARP requests and neighbour solicitations that the driver itself originates. */
#ifndef IPOIB_SOLICIT_H
#define IPOIB_SOLICIT_H

#include <net/neighbour.h>

void ipoib_solicit(const struct neighbour *neigh, const u8 *link_addr);

#endif
