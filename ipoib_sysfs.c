// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "ipoib_netdev.h"
#include "ipoib_sysfs.h"

/* Longer than any word or number that a file takes */
#define IPOIB_WORD_LEN	32

static struct ipoib_iface *ipoib_sysfs_iface(struct device *device)
{
	return netdev_priv(to_net_dev(device));
}

/* Copies what was written, without the white space around it. */
static int ipoib_sysfs_word(char *word, const char *buf, size_t count)
{
	const char *start = skip_spaces(buf), *end = buf + count;

	while (end > start && isspace(end[-1]))
		end--;
	if (end - start >= IPOIB_WORD_LEN || memchr(start, '\0', end - start))
		return -EINVAL;
	strscpy(word, start, end - start + 1);
	return 0;
}

/* Unregistration holds the RTNL while it waits for sysfs writers. */
static int ipoib_sysfs_lock(struct ipoib_iface *iface)
{
	if (!rtnl_trylock())
		return restart_syscall();
	if (iface->dev->reg_state == NETREG_REGISTERED)
		return 0;
	rtnl_unlock();
	return -ENODEV;
}

static const char * const ipoib_mode_names[] = { "datagram", "connected" };

static ssize_t mode_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n",
			  ipoib_mode_names[READ_ONCE(ipoib_sysfs_iface(device)->connected)]);
}

static ssize_t mode_store(struct device *device, struct device_attribute *attr, const char *buf,
			  size_t count)
{
	struct ipoib_iface *iface = ipoib_sysfs_iface(device);
	char word[IPOIB_WORD_LEN];
	int mode, err;

	mode = ipoib_sysfs_word(word, buf, count) ?: sysfs_match_string(ipoib_mode_names, word);
	if (mode < 0)
		return mode;
	err = ipoib_sysfs_lock(iface);
	if (err)
		return err;
	err = ipoib_set_mode(iface, mode);
	rtnl_unlock();
	return err ?: count;
}
static DEVICE_ATTR_RW(mode);

static struct attribute *ipoib_sysfs_attrs[] = {
	&dev_attr_mode.attr,
	NULL
};

const struct attribute_group ipoib_sysfs_group = {
	.attrs = ipoib_sysfs_attrs,
};
