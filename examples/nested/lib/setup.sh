#!/bin/sh
umask 077
cat > /etc/cluster.secret <<'END'
PASSWORD
END
