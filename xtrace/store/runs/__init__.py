"""Which captures make one run, by what they hold.

Unless manifests join them, the captures of a group are different runs if they:
- ran on different kinds of device, or on different models of TPU;
- have the same name but for suffixes, and the same devices;
- lie over 5 s apart on one host or with repeated core ids, or else over 10 minutes apart.

Unless they are named like ranks, they are also different runs if they:
- ran on different models of GPU;
- used the same devices of one host, one after the other or with different programs;
- are in different logdirs, and repeat core ids or one of them holds a whole job.

So processes that run the same programs at once on one host are ranks of one run, even if each
counts its cores from 0. On TPU, this also holds if their logdirs differ only in a number.

A capture without a start time that is not named like a rank joins others only if they share their
programs and none holds a whole job. They must also state the same job size, lie in the profiler's
run folder, or lie in one folder and differ in their devices or recorded host names.
"""
