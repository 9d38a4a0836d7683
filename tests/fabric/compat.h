/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every difference between the kernels that the fabric builds on. Kbuild probes for each. */
#ifndef IBF_COMPAT_H
#define IBF_COMPAT_H

#include <linux/hrtimer.h>

#ifdef IBF_HAVE_HEX_H
#include <linux/hex.h>
#endif

#ifdef IBF_CREATE_CQ_TAKES_BUNDLE
#define ibf_cq_udata uverbs_attr_bundle
#else
#define ibf_cq_udata ib_udata
#endif

/* The type of the last parameter of reg_user_mr, and what newer kernels put before it */
#ifdef IBF_HAVE_DMAH
#define ibf_mr_udata struct ib_dmah *dmah, struct ib_udata
#else
#define ibf_mr_udata struct ib_udata
#endif

#ifndef IBF_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#endif
