cmake_minimum_required(VERSION 3.13)
project(boxes C CXX)

set(PACK detector_mpk.json CACHE STRING "A YOLOv8")
find_package(tessgen REQUIRED)
tessgen_generate(detector SPEC "${PACK}" RECIPE yolov8 OPTIONS --format nv12)

add_executable(boxes boxes.cpp)
target_link_libraries(boxes PRIVATE detector)
