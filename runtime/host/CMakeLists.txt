neutronkit_room(host STANDARD 17 USES format kernels interpreter SOURCES plan.cpp)
