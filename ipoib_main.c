// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module, and one interface for each InfiniBand port that comes and goes. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "ipoib_ethtool.h"
#include "ipoib_netdev.h"
#include "ipoib_sysfs.h"

static int ipoib_add_port(struct ib_device *device, u32 port)
{
	struct net_device *dev;
	int err;

	dev = alloc_netdev(sizeof(struct ipoib_iface), "ib%d", NET_NAME_UNKNOWN,
			   ipoib_netdev_setup);
	if (!dev)
		return -ENOMEM;
	dev->ethtool_ops = &ipoib_ethtool_ops;
	dev->sysfs_groups[0] = &ipoib_sysfs_group;
	SET_NETDEV_DEV(dev, device->dev.parent);
	dev->dev_port = port - 1;
	/* Naming rules from before dev_port read this instead. */
	dev->dev_id = port - 1;

	rtnl_lock();
	err = ipoib_netdev_register(dev, device, port);
	if (err)
		free_netdev(dev);
	rtnl_unlock();
	return err;
}

static int ipoib_add_device(struct ib_device *device)
{
	int added = 0, err;
	u32 port;

	rdma_for_each_port(device, port) {
		if (!rdma_protocol_ib(device, port))
			continue;
		err = ipoib_add_port(device, port);
		if (err)
			pr_warn("cannot make an interface for %s port %u (%pe)\n",
				dev_name(&device->dev), port, ERR_PTR(err));
		else
			added++;
	}
	return added ? 0 : -EOPNOTSUPP;
}

static void ipoib_remove_device(struct ib_device *device, void *unused)
{
	struct ipoib_iface *iface;
	LIST_HEAD(doomed);

	rtnl_lock();
	list_for_each_entry_reverse(iface, &ipoib_ifaces, node)
		if (iface->hca.device == device)
			unregister_netdevice_queue(iface->dev, &doomed);
	unregister_netdevice_many(&doomed);
	rtnl_unlock();
	ipoib_cmids_drain();
}

static struct ib_client ipoib_client = {
	.name = "ipoib",
	.add = ipoib_add_device,
	.remove = ipoib_remove_device,
};

static int __init ipoib_module_init(void)
{
	int err;

	ipoib_params_init();
	err = ipoib_tasks_register();
	if (err)
		return err;
	err = ipoib_cmids_register();
	if (err)
		goto undo_tasks;
	err = ipoib_debugfs_register();
	if (err)
		goto undo_cmids;
	ib_sa_register_client(&ipoib_sa_client);
	err = ib_register_client(&ipoib_client);
	if (err)
		goto undo_sa;
	return 0;

undo_sa:
	ib_sa_unregister_client(&ipoib_sa_client);
	ipoib_debugfs_unregister();
undo_cmids:
	ipoib_cmids_unregister();
undo_tasks:
	ipoib_tasks_unregister();
	return err;
}

static void __exit ipoib_module_exit(void)
{
	ib_unregister_client(&ipoib_client);
	ib_sa_unregister_client(&ipoib_sa_client);
	ipoib_debugfs_unregister();
	ipoib_cmids_unregister();
	ipoib_tasks_unregister();
}

module_init(ipoib_module_init);
module_exit(ipoib_module_exit);

MODULE_DESCRIPTION("IP over InfiniBand");
MODULE_LICENSE("Dual BSD/GPL");
