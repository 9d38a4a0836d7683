/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Every difference between the kernels that the driver builds on. Stable
 * series gain backports, so Kbuild probes for each feature, not for a version.
 */
#ifndef IPOIB_COMPAT_H
#define IPOIB_COMPAT_H

#ifdef IPOIB_HAVE_PAGE_POOL_HELPERS
#include <net/page_pool/helpers.h>
#else
#include <net/page_pool.h>
#endif

/* Pools once had to be told that their pages would be split. */
#ifndef PP_FLAG_PAGE_FRAG
#define PP_FLAG_PAGE_FRAG 0
#endif

/* The record count that a path query's callback takes */
#ifdef IPOIB_HAVE_UNSIGNED_PATH_COUNT
#define IPOIB_PATH_COUNT_T unsigned int
#else
#define IPOIB_PATH_COUNT_T int
#endif

#endif
